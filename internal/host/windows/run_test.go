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
