//go:build integration

package cli

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

func TestAFileLandsInTheFolderThatItsNameHas(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: store.Settings + fmt.Sprintf(`steps:
- name: a
  files: [{uri: %q, name: web/main.yml}, {uri: %q, name: web/vars/main.yml}]
  run: mark $(cat web/main.yml); mark $(cat web/vars/main.yml)
`, store.PutNamed("first", "tasks"), store.PutNamed("second", "variables"))}))
	v.WantMarks("tasks", "variables")
}

func TestAStepsFromFileMayStartWithSteps(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	list := store.PutNamed("steps.yaml", "steps:\n  - name: a\n    run: mark listed\n")
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: store.Settings + "stepsFrom: " + list}))
	v.WantMarks("listed")
}

func TestUTF16WithoutAMarkIsNamedAndOnlyScriptDecodesIt(t *testing.T) {
	t.Parallel()
	const cause = "UTF-16 without a byte order mark"
	unmarked := func(text string) string {
		return savedOnWindows(t, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), text)
	}
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	deploy := func(public string) status.Status { return v.Deploy(bed.Settings{Public: store.Settings + public}) }

	list := store.PutNamed("steps.yaml", unmarked("- {name: a, run: mark list}\n"))
	bed.WantFailure(t, deploy("stepsFrom: "+list), failure.SettingsInvalid, cause)
	withoutEnding := store.PutNamed("job", unmarked(savedScript))
	bed.WantFailure(t, deploy("steps: [{name: a, run: ./job, files: '"+withoutEnding+"'}]"), failure.CannotStart, cause, "UTF-8")
	withoutFirstLine := store.PutJob(unmarked("mark job\n"))
	bed.WantFailure(t, deploy("managedIdentity: {}\ncommandToExecute: sh job.sh\nfileUris: "+withoutFirstLine), failure.CannotStart, cause)

	data := store.PutNamed("data.txt", unmarked("ab"))
	bed.WantSuccess(t, deploy("managedIdentity: {}\ncommandToExecute: mark $(wc -c <data.txt)\nfileUris: "+data))
	bed.WantSuccess(t, deploy("script: "+base64.StdEncoding.EncodeToString([]byte(unmarked(savedScript)))))
	v.WantMarks("4", "Zürich")
}

func TestTheStatusNamesTheMistakeInSettings(t *testing.T) {
	t.Parallel()
	const lake = "https://acct.dfs.core.windows.net/c"
	for name, c := range map[string]struct {
		public  string
		code    failure.Code
		phrases []string
	}{
		"protectedSettings": {
			"protectedSettings: {commandToExecute: mark CANARY}",
			failure.SettingsInvalid, []string{"beside the extension's settings", "not encrypted"},
		},
		"a wrapper": {"settings: {commandToExecute: mark}", failure.SettingsInvalid, []string{"without this wrapper"}},
		"a line break in a URL": {
			`{commandToExecute: mark, fileUris: ["https://downloads.example/a.sh\n"]}`,
			failure.SettingsInvalid, []string{"fileUris[0]: ends with a line break"},
		},
		"cloud-config": {
			"script: " + base64.StdEncoding.EncodeToString([]byte("#cloud-config\npackages: [nginx]\n")),
			failure.CommandFailed, []string{"starts with #cloud-config", "custom data"},
		},
		"Custom Script's folder": {
			"commandToExecute: sh /var/lib/waagent/custom-script/download/0/a.sh",
			failure.CommandFailed, []string{"Custom Script's own download folder", "./NAME"},
		},
		"a file in Data Lake": {
			"steps: [{name: a, run: mark, files: '" + lake + "/a.sh'}]",
			failure.UntrustedSource, []string{".blob."},
		},
		"output to Data Lake": {"steps: [{name: a, run: mark}]\noutputUri: " + lake, failure.SettingsInvalid, []string{".blob."}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			s := v.Deploy(bed.Settings{Public: c.public})
			shown := bed.ShowStatus(s)
			if s.Code != int(c.code) || !bed.ContainsAll(shown, c.phrases...) || strings.Contains(shown, "CANARY") {
				t.Errorf("want %v with %q, got %s", c.code, c.phrases, shown)
			}
			v.WantMarks()
		})
	}
}
