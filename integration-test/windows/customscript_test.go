//go:build integration

package windows

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wine"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

const downloads = wine.StateDir + `\work\_customScript\Downloads`

func commandLine(line string) string { return fmt.Sprintf("commandToExecute: %q\n", line) }

// streamsOf returns what scripts read from Custom Script's status.
func streamsOf(t *testing.T, s status.Status) (stdout, stderr string) {
	t.Helper()
	for i, name := range []string{"StdOut", "StdErr"} {
		if len(s.Substatus) <= i || s.Substatus[i].Name != name || s.Substatus[i].State != status.Success {
			t.Fatalf("want %s as substatus %d, got %s", name, i, bed.ShowStatus(s))
		}
	}
	return s.Substatus[0].Message, s.Substatus[1].Message
}

func TestCustomScriptsFilesKeepTheirPathsAndTheirBytes(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	store := bed.NewBlobStore(t, v.Metadata)
	bed.Must(t, os.MkdirAll(filepath.Join(store.Dir, "scripts", "scripts", "my data"), 0o755))
	const note = "\ufeffone\r\ntwo\r\n"
	script := store.PutNamed("scripts/a.ps1", "\ufeffparam($Name, $Drive)\r\n"+
		"Set-Content -Path C:\\result.txt -NoNewline -Value \"$Name|$Drive|$((Get-Content \"$PSScriptRoot\\my data\\note.txt\")[1])|$PWD\"\r\n"+
		"Add-Content top.txt more\r\nWrite-Output done\r\n[Console]::Error.WriteLine('only a remark')\r\n")
	files := fmt.Sprintf("fileUris: [%q, %q, %q]\n", script, store.PutNamed("scripts/my data/note.txt", note), store.PutNamed("top.txt", note))

	s := v.Deploy(bed.Settings{
		Public:    store.Settings + files + commandLine(`powershell -ExecutionPolicy Unrestricted -File scripts\a.ps1 -Name "a b & c" %SYSTEMDRIVE% && mark`),
		Protected: "managedIdentity: {}",
	})
	bed.WantSuccess(t, s)
	if stdout, stderr := streamsOf(t, s); stdout != "done\r\n" || stderr != "only a remark\r\n" || s.Message != "Command execution finished" {
		t.Errorf("got %s", bed.ShowStatus(s))
	}
	if got, want := v.ReadFile(`C:\result.txt`), `a b & c|C:|two|`+downloads+`\0`; !strings.EqualFold(got, want) {
		t.Errorf("the script wrote %q, want %q", got, want)
	}
	if kept, edited := v.ReadFile(downloads+`\0\scripts\my data\note.txt`), v.ReadFile(downloads+`\0\top.txt`); kept != note || edited != note+"more\r\n" {
		t.Errorf("the downloads hold %q and %q", kept, edited)
	}
	v.Enable()
	v.Finish()
	v.WantMarks("customScript")
}

func TestCustomScriptsCommandEndsAsItWouldThere(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	deploy := func(line string) status.Status { return v.Deploy(bed.Settings{Public: commandLine(line)}) }
	wantExit := func(s status.Status, ending string) {
		t.Helper()
		want := "Command execution finished, but failed because it returned a non-zero exit code of: " + ending
		if s.State != status.Error || s.Code != int(failure.CommandFailed) || s.Message != want {
			t.Errorf("want %q, got %s", want, bed.ShowStatus(s))
		}
	}

	v.WriteFile(`C:\long.txt`, strings.Repeat("filler\r\n", 1000)+"last\r\n")
	s := deploy(`type C:\long.txt & echo broken>&2& exit 3010`)
	wantExit(s, "'3010'. The command had an error output of: 'broken\r\n'")
	if stdout, stderr := streamsOf(t, s); len(stdout) < 4000 || len(stdout) > 4096 || !strings.HasSuffix(stdout, "last\r\n") || stderr != "broken\r\n" {
		t.Errorf("got %s", bed.ShowStatus(s))
	}
	wantExit(deploy("exit -196608"), "'-196608'")
	if v.Reboots() != 0 {
		t.Error("a failure has rebooted the machine")
	}

	bed.WantSuccess(t, deploy("if exist half (mark second) else (mark first & echo x>half & exit 194)"))
	v.WantMarks("first", "second")
	if v.Reboots() != 1 {
		t.Errorf("exit code 194 gave %d reboots", v.Reboots())
	}
}

func TestAProtectedCommandLeavesNoSecretAndWhatItStartsDoesNotStopTheNext(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	canaries := bed.NewCanaries()
	line := `echo x>old & copy C:\Windows\System32\hold.exe . >nul & start /b .\hold.exe & tool --password ` + canaries.Secret + ` 2>nul & echo got ` + canaries.Secret + ` & mark first`
	v.Send(bed.Settings{Protected: commandLine(line)})
	s := v.Await(sim.Final) // the machine is never idle, as Afterboot goes on copying that program's output
	bed.WantSuccess(t, s)
	if stdout, _ := streamsOf(t, s); !strings.HasPrefix(stdout, "got ") {
		t.Errorf("got %s", bed.ShowStatus(s))
	}
	for _, folder := range []string{wine.Home, wine.PluginDir, wine.LogDir} {
		if leaks := canaries.InFiles(t, v.Path(folder)); leaks != nil {
			t.Errorf("the password is in %q", leaks)
		}
	}

	v.Send(bed.Settings{Public: commandLine("if not exist old mark second")})
	bed.WantSuccess(t, v.Await(sim.Final))
	v.WantMarks("first", "second")
	if v.Processes("hold") == nil || !v.Exists(downloads+`\0\hold.exe`) {
		t.Error("the first command's program is not running in its folder")
	}
}
