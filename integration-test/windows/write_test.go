//go:build integration

package windows

import (
	"os"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wine"
)

// Wine turns an access list into a mode, so that shows whether a file was made private.
func TestAFileWithASecretIsPrivateAndAnUpdateWritesOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	const key, conf = `C:\Program Files\My App\key.txt`, `C:\Program Files\My App\app.conf`
	writing := func(secret, more string) bed.Settings {
		return bed.Settings{
			Public:    `steps: [{name: conf, write: {'` + key + `': "{{ secrets.KEY }}", '` + conf + `': "ä={{ os.type }}\r\nb\n"}}` + more + "]",
			Protected: "secrets: {KEY: " + secret + "}",
		}
	}
	want := func(path, content string, isPrivate bool) os.FileInfo {
		t.Helper()
		info, err := os.Stat(v.Path(path))
		bed.Must(t, err)
		if got := v.ReadFile(path); got != content || (info.Mode()&0o007 == 0) != isPrivate {
			t.Fatalf("%s has %q and the mode %v", path, got, info.Mode())
		}
		return info
	}
	isSame := func(a, b os.FileInfo) bool { return os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) }
	bed.WantSuccess(t, v.Deploy(writing("first-s3cret-wört", "")))
	firstKey, firstConf := want(key, "first-s3cret-wört", true), want(conf, "ä=windows\r\nb\n", false)

	bed.WantSuccess(t, v.Deploy(writing("first-s3cret-wört", ", {name: more, shell: cmd, run: mark}")))
	if v.WantMarks("more"); !isSame(firstKey, want(key, "first-s3cret-wört", true)) {
		t.Error("an update wrote the same secret again")
	}

	bed.WantSuccess(t, v.Deploy(writing("second-s3cret", "")))
	if want(key, "second-s3cret", true); !isSame(firstConf, want(conf, "ä=windows\r\nb\n", false)) {
		t.Error("a new secret had the other file written again")
	}
}

func TestFactsAndOutputsDecideWhichStepsRun(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: `steps:
  - {name: linux, run: mark, if: {os.type: linux}}
  - {name: server, shell: cmd, run: mark, if: {os.distro: windows-server}}
  - name: any
    if: {os.type: windows, os.arch: amd64, os.distro: "windows-*", os.version: "10.0.*"}
    shell: cmd
    env: {SYSTEM: "{{ os.distro }}/{{ os.version }}"}
    run: |
      mark %SYSTEM%
      echo role=web>>"%AFTERBOOT_OUTPUT%"
  - {name: web, shell: cmd, run: mark, if: {steps.any.role: web}}
  - {name: db, shell: cmd, run: mark, if: {steps.any.role: db}}`}))
	v.WantMarks("windows-client/"+windowsVersion(v), "web") // Wine is Windows 10
}
