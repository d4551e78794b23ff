//go:build integration

package integration

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

func TestAFileLandsInTheFolderThatItsNameHas(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	store := newBlobStore(t, v.machine.Metadata)
	wantSuccess(t, v.deploy(sections{public: store.settings + fmt.Sprintf(`steps:
- name: a
  files: [{uri: %q, name: web/main.yml}, {uri: %q, name: web/vars/main.yml}]
  run: mark $(cat web/main.yml); mark $(cat web/vars/main.yml)
`, store.putNamed("first", "tasks"), store.putNamed("second", "variables"))}))
	v.wantMarks("tasks", "variables")
}

func TestAStepsFromFileMayStartWithSteps(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	store := newBlobStore(t, v.machine.Metadata)
	list := store.putNamed("steps.yaml", "steps:\n  - name: a\n    run: mark listed\n")
	wantSuccess(t, v.deploy(sections{public: store.settings + "stepsFrom: " + list}))
	v.wantMarks("listed")
}

func TestUTF16WithoutAMarkIsNamedAndOnlyScriptDecodesIt(t *testing.T) {
	t.Parallel()
	const cause = "UTF-16 without a byte order mark"
	unmarked := func(text string) string {
		return savedOnWindows(t, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), text)
	}
	v := newVM(t)
	store := newBlobStore(t, v.machine.Metadata)
	deploy := func(public string) status.Status { return v.deploy(sections{public: store.settings + public}) }

	list := store.putNamed("steps.yaml", unmarked("- {name: a, run: mark list}\n"))
	wantFailure(t, deploy("stepsFrom: "+list), failure.SettingsInvalid, cause)
	withoutEnding := store.putNamed("job", unmarked(savedScript))
	wantFailure(t, deploy("steps: [{name: a, run: ./job, files: '"+withoutEnding+"'}]"), failure.CannotStart, cause, "UTF-8")
	withoutFirstLine := store.putJob(unmarked("mark job\n"))
	wantFailure(t, deploy("managedIdentity: {}\ncommandToExecute: sh job.sh\nfileUris: "+withoutFirstLine), failure.CannotStart, cause)

	data := store.putNamed("data.txt", unmarked("ab"))
	wantSuccess(t, deploy("managedIdentity: {}\ncommandToExecute: mark $(wc -c <data.txt)\nfileUris: "+data))
	wantSuccess(t, deploy("script: "+base64.StdEncoding.EncodeToString([]byte(unmarked(savedScript)))))
	v.wantMarks("4", "Zürich")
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
			v := newVM(t)
			s := v.deploy(sections{public: c.public})
			shown := showStatus(s)
			if s.Code != int(c.code) || !containsAll(shown, c.phrases...) || strings.Contains(shown, "CANARY") {
				t.Errorf("want %v with %q, got %s", c.code, c.phrases, shown)
			}
			v.wantMarks()
		})
	}
}
