//go:build windows

package windows

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/settings"
)

// bench is a machine, and a step's folder whose name needs care.
type bench struct {
	*machine
	t   *testing.T
	dir string
}

func newBench(t *testing.T) bench {
	t.Parallel()
	root := t.TempDir()
	dir := filepath.Join(root, "a step's [földer] & 100%")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	return bench{newMachine(append(os.Environ(), rootVariable+"="+root)), t, dir}
}

func (b bench) try(ctx context.Context, c host.Command) (exit host.Exit, printed string, err error) {
	var out strings.Builder
	c.Dir, c.Env, c.Stdout = b.dir, b.LoginEnv(c.Env, host.User{}), &out
	exit, err = b.Run(ctx, c)
	return exit, strings.TrimSpace(strings.ReplaceAll(out.String(), "\r\n", "\n")), err
}

func (b bench) run(c host.Command) (host.Exit, string) {
	exit, printed, err := b.try(b.t.Context(), c)
	if err != nil {
		b.t.Fatal(err)
	}
	return exit, printed
}

func (b bench) await(name string) string {
	var content []byte
	err := poll.Until(b.t.Context(), 20*time.Millisecond, time.Minute, func() (bool, error) {
		content, _ = os.ReadFile(filepath.Join(b.dir, name))
		return strings.HasSuffix(string(content), "\n"), nil
	})
	if err != nil {
		b.t.Errorf("%s: %v", name, err)
	}
	return strings.TrimSpace(string(content))
}

func TestPowerShellStopsAtItsFirstErrorAndKeepsTheCode(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		code   int
		want   string
	}{
		"text":                    {"'é 世界 😀'\nWrite-Host ü\n[Console]::Error.WriteLine('ß')", 0, "é 世界 😀\nü\nß"},
		"its own folder":          {"(Get-Item -LiteralPath $PSScriptRoot).Name; (Get-Item -LiteralPath .).Name", 0, "a step's [földer] & 100%\na step's [földer] & 100%"},
		"a table before exit":     {"[pscustomobject]@{ Key = 'value' }; exit 7", 7, "Key\n---\nvalue"},
		"exit":                    {"'a'; exit 3010; 'b'", 3010, "a"},
		"an HRESULT":              {"exit -2147024891", 0x80070005, ""},
		"throw":                   {"'a'\nthrow 'no'\n'b'", 1, "a\nError: no\n  at line 2"},
		"a cmdlet's error":        {"Write-Error no\n'b'", 1, "Error: no\n  at line 1"},
		"a syntax error":          {"'a'\nif (", 1, "Error: Missing condition in if statement after 'if ('.\n  at line 2"},
		"a question":              {"Read-Host name; 'b'", 1, "Error: PowerShell is in NonInteractive mode. Read and Prompt functionality is not available.\n  at line 1"},
		"a failing program":       {"'a'\ncmd /c exit 5 # why\ncmd /c echo b", 5, "a"},
		"one in a function":       {"function f { if ($true) { $x = cmd /c exit 6 }; 'b' }\ntry { f; 'c' } finally { Write-Host d }", 6, "d"},
		"one in a pipeline":       {"& $env:ComSpec /c exit 7 | Out-Null\n'b'", 7, ""},
		"one in a script block":   {"1 | ForEach-Object { cmd /c exit 8 }", 8, ""},
		"another script":          {"'exit 9' > other.ps1\n./other.ps1\n'b'", 9, ""},
		"a code that is judged":   {"cmd /c exit 1\n# as robocopy\nif ($LASTEXITCODE -ge 8) { throw }\nGet-Item no -ErrorAction SilentlyContinue\n'b'", 0, "b"},
		"only the judged one":     {"cmd /c exit 2\ncmd /c exit 0\nexit $LASTEXITCODE", 2, ""},
		"3010 on the way":         {"cmd /c exit 3010\ncmd /c echo b", 3010, "b"},
		"a success code":          {"cmd /c exit 3010\ncmd /c exit 33\n'b'", 3010, "b"},
		"a wish to go on":         {"$ErrorActionPreference = 'Continue'\ncmd /c exit 4\ncmd /c echo b", 0, "b"},
		"a program with a window": {"Set-StrictMode -Version Latest\nmsiexec /qn /i C:\\nothing.msi\n'b'", 2, ""},
		"3010 and a failure":      {"cmd /c exit 3010\ncmd /c exit 4", 4, ""},
		"awkward statements": {"using namespace System.IO\nparam($p = 1)\nclass C { [int] F() { Get-Date; return 2 } }\n$t = Write-Output @'\nx\n'@\n" +
			"function g { return Write-Output $(Write-Output y) }\n@(Write-Output z)[0] + (g) + $t + \"$(Write-Output w)\" + [C]::new().F()\ncmd /c --% echo a;b\n'end'", 0, "zyxw2\na;b\nend"},
	} {
		t.Run(name, func(t *testing.T) {
			exit, printed := newBench(t).run(host.Command{Script: []byte(c.script), SuccessCodes: []int{0x80070006, 33}})
			if exit.Code != c.code || exit.NeedsReboot != (c.code == 3010) || printed != c.want {
				t.Errorf("%+v with %q, want %d with %q", exit, printed, c.code, c.want)
			}
		})
	}
}

func TestAProbeThatAnswersFalseHasFailed(t *testing.T) {
	for script, want := range map[string]int{"Test-Path nothing": 1, "$false; Test-Path .": 0, "'False'": 0, "cmd /c exit 3": 3} {
		t.Run(script, func(t *testing.T) {
			if exit, printed := newBench(t).run(host.Command{Script: []byte(script), Style: host.Probe}); exit.Code != want {
				t.Errorf("%+v with %q", exit, printed)
			}
		})
	}
}

func TestCmdRunsAScriptAndALine(t *testing.T) {
	b := newBench(t)
	script := "goto there\necho no\n:there\necho %WORD%\nexit /b 1641"
	exit, printed := b.run(host.Command{Script: []byte(script), Shell: settings.Cmd, Env: host.Env{"WORD=hello"}})
	if exit.Code != 1641 || !exit.NeedsReboot || printed != "hello" {
		t.Errorf("%+v with %q", exit, printed)
	}
	exit, printed = b.run(host.Command{Script: []byte(`echo "a  b" %SYSTEMDRIVE%&& exit 1618`), Style: host.Line})
	if exit.Code != 1618 || !strings.Contains(exit.Advice, "package-lock") || printed != `"a  b" C:` {
		t.Errorf("%+v with %q", exit, printed)
	}
}

// leaveOrphan has a child start a process and end. That process writes its id to the file pid.
const leaveOrphan = `'$PID > pid; Start-Sleep 600' > orphan.ps1
cmd /c start /b pwsh.exe -NoProfile -File orphan.ps1
`

func (b bench) orphanLives() bool {
	pid, _ := strconv.Atoi(b.await("pid"))
	_, alive := inspect(pid)
	if alive {
		_ = b.Terminate(pid)
	}
	return alive
}

func withPwsh(script string) []byte {
	return []byte(`$env:Path += ";$PSHOME;$env:ProgramFiles\PowerShell\7"` + "\n" + script)
}

func TestACommandThatIsCutOffTakesItsOrphansWithIt(t *testing.T) {
	b := newBench(t)
	timeUp := errors.New("time is up")
	ctx, cancel := context.WithCancelCause(t.Context())
	go func() {
		b.await("pid")
		cancel(timeUp)
	}()
	if _, printed, err := b.try(ctx, host.Command{Script: withPwsh(leaveOrphan + "Start-Sleep 600")}); !errors.Is(err, timeUp) {
		t.Errorf("%v with %q", err, printed)
	}
	if b.orphanLives() {
		t.Error("the grandchild has outlasted it")
	}
}

func TestAProtectedScriptLeavesTheDiskEvenAfterACrash(t *testing.T) {
	b := newBench(t)
	c := host.Command{Script: []byte("echo secret"), Shell: settings.Cmd, Protected: true, Dir: b.dir}
	script := filepath.Join(b.dir, scriptName(c))
	if _, printed := b.run(c); printed != "secret" || durable.Exists(script) {
		t.Errorf("it printed %q, or its file is still there", printed)
	}

	if _, err := b.saveScript(c); err != nil || !durable.Exists(script) {
		t.Fatal("it was not saved:", err)
	}
	newMachine(b.env).EndLeftovers()
	if durable.Exists(script) || durable.Exists(b.protectedScriptNote()) {
		t.Error("the next runner has left the script or its note")
	}
}

func TestAStandInHasWhatScriptsWrote(t *testing.T) {
	b := newBench(t)
	standIn := host.StandIn{Dir: t.TempDir(), Shared: []string{"made"}}
	b.run(host.Command{Script: []byte("mkdir made\\deep\necho mine> made\\deep\\file\necho old> download"), Shell: settings.Cmd})
	probe := host.Command{Script: []byte("type made\\deep\\file\nif exist download exit 1"), Shell: settings.Cmd, Style: host.Probe, StandIn: &standIn}
	if exit, printed := b.run(probe); exit.Code != 0 || printed != "mine" {
		t.Errorf("%+v with %q", exit, printed)
	}
}

func TestAProcessKnowsItsCommandOnlyWhileThatRuns(t *testing.T) {
	j, err := newJob()
	if err != nil {
		t.Fatal(err)
	}
	child := newMachine(host.Env{tagVariable + "=" + j.tag})
	during := child.CalledByStep()
	j.close()
	if !during || child.CalledByStep() || newMachine(nil).CalledByStep() {
		t.Errorf("during the command: %t, after it: %t", during, child.CalledByStep())
	}
}
