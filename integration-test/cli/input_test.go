//go:build integration

package cli

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

// windowsEncodings are those in which Windows saves text that means the same.
var windowsEncodings = map[string]encoding.Encoding{
	"UTF-8 with BOM": unicode.UTF8BOM,
	"UTF-16LE":       unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"UTF-16BE":       unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
}

// savedOnWindows returns text with CRLF, in an encoding.
func savedOnWindows(t *testing.T, e encoding.Encoding, text string) string {
	saved, err := e.NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	bed.Must(t, err)
	return saved
}

const (
	// typedYAML has values to which YAML would give a type.
	typedYAML = `- name: yaml
  files: %q
  env:
    A: 1.10
    B: no
    C: 010
    D: 1e3
    E: ~
    F: 2024-01-02
  run: |
    ./job.sh
    mark "$A,$B,$C,$D,$E,$F"
`
	typedMarks = "1.10,no,010,1e3,~,2024-01-02"
	// templateJSON is written as in an ARM template.
	templateJSON = `{
	// One step.
	"steps": [
		{"name": "json", /* as typed */ "env": {"A": 1.10,}, "run": "mark \"é$A\"",},
	],
}
`
	savedScript = "#!/bin/sh\nmark \\\n\tZürich\n"
)

func TestFilesMeanTheSameHoweverWindowsSavedThem(t *testing.T) {
	t.Parallel()
	for name, e := range windowsEncodings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			store := bed.NewBlobStore(t, v.Machine.Metadata)
			script := savedOnWindows(t, e, savedScript)
			list := store.PutNamed("steps.yaml", savedOnWindows(t, e, fmt.Sprintf(typedYAML, store.PutJob(script))))
			bed.WantSuccess(t, v.Deploy(bed.Settings{Public: store.Settings + "stepsFrom: " + list}))
			bed.WantSuccess(t, v.Deploy(bed.Settings{Public: "script: " + base64.StdEncoding.EncodeToString([]byte(script))}))
			if out, code := capped(v.Simulated, "apply", write(v.Simulated, "settings.json", savedOnWindows(t, e, templateJSON)), "--replace"); code != 0 {
				t.Fatalf("apply exits with %d: %s", code, out)
			}
			v.WantMarks("Zürich", typedMarks, "Zürich", "é1.10")
		})
	}
}

func TestAFileThatCouldBeMisreadRunsNothing(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	for cause, list := range map[string]string{
		"Windows-1252":       savedOnWindows(t, charmap.Windows1252, "- name: a\n  run: mark Zürich\n"),
		"typographic quotes": "- name: a\n  run: mark $A\n  env:\n    A: “1.10”\n",
		"not tabs":           "- name: a\n\trun: mark\n",
		"holds a comma":      "[{name: a, run: mark a,b}]",
	} {
		bed.WantFailure(t, v.Deploy(bed.Settings{Public: store.Settings + "stepsFrom: " + store.PutNamed("steps.yaml", list)}), failure.SettingsInvalid, cause)
	}
	v.WantMarks()
}

func TestAUsersTextStaysTextOnItsWayToAScript(t *testing.T) {
	t.Parallel()
	const text = `%i $HOME $(mark shell) "a" 'b' \n é;#?&=`
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	work := v.Machine.Path("work", text)
	file := store.PutNamed("data", "content")
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: store.Settings + fmt.Sprintf(`workDir: %q
steps:
- name: a
  files: {uri: %q, name: %q}
  env: {NAME: %[3]q, LINES: "%%\n$x\r\n\e"}
  run: 'printf %%s "$LINES" >>"$NAME"'
`, "/work/"+text, file, text)}))
	if got, err := os.ReadFile(filepath.Join(work, "afterboot-work", "a", text)); err != nil || string(got) != "content%\n$x\r\n\x1b" {
		t.Errorf("got %q, %v", got, err)
	}
	v.WantMarks()
}
