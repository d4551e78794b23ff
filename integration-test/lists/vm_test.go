//go:build integration

package lists

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/sim"
)

// The lists of most tests. The first is the extension's.
const (
	base = "default"
	team = "team"
)

// shell writes out what the scripts have in common. MARK tells steps of one name apart by their list.
var shell = strings.NewReplacer("MARK", "mark $AFTERBOOT_LIST/$AFTERBOOT_STEP", "ROOT/", "$AFTERBOOT_ROOT/").Replace

// vm has the extension for its default list, and `afterboot apply` for the others.
type vm struct{ bed.VM }

func newVM(t *testing.T) vm { return vm{bed.NewVM(t)} }

// command is a run of afterboot that the test does not wait for at once.
type command struct {
	t     *testing.T
	args  []string
	ended chan struct{}
	code  int
	said  bytes.Buffer
}

// start takes the installed program if there is one.
func (v vm) start(args ...string) *command {
	program := v.Machine.Path("usr/local/bin/afterboot")
	if !bed.Exists(program) {
		program = bed.Binary(v.T)
	}
	return v.startFrom(program, args...)
}

func (v vm) startFrom(program string, args ...string) *command {
	c := &command{t: v.T, args: args, ended: make(chan struct{})}
	process := v.Machine.Command(v.T.Context(), program, args...)
	process.Stdout = &c.said
	process.Stderr = &c.said
	bed.Must(v.T, process.Start())
	go func() {
		_ = process.Wait() // the exit code says how it went
		c.code = process.ProcessState.ExitCode()
		close(c.ended)
	}()
	return c
}

// want waits for the command's end.
func (c *command) want(code int, phrases ...string) {
	c.t.Helper()
	bed.Eventually(c.t, func() error {
		select {
		case <-c.ended:
			return nil
		default:
			return fmt.Errorf("afterboot %s is still running", c.args)
		}
	})
	if c.code != code || !bed.ContainsAll(c.said.String(), phrases...) {
		c.t.Fatalf("afterboot %s: want exit code %d and %q, got %d:\n%s", c.args, code, phrases, c.code, &c.said)
	}
}

// applyArguments writes the settings to files.
func (v vm) applyArguments(list string, s bed.Settings) []string {
	dir := v.T.TempDir()
	public := filepath.Join(dir, "settings.yaml")
	bed.Must(v.T, os.WriteFile(public, []byte(shell(s.Public)), 0o600))
	args := []string{"apply", public, "--name", list, "--carrier", "none"}
	if s.Protected != "" {
		protected := filepath.Join(dir, "protected.yaml")
		bed.Must(v.T, os.WriteFile(protected, []byte(s.Protected), 0o600))
		args = append(args, "--protected", protected)
	}
	return args
}

// send returns when the settings are the list's latest.
func (v vm) send(list string, s bed.Settings) {
	v.T.Helper()
	if list == base {
		v.Send(bed.Settings{Public: shell(s.Public), Protected: s.Protected})
		return
	}
	earlier, _ := v.report(list) // Afterboot may not be installed yet
	v.start(v.applyArguments(list, s)...)
	v.await(list, func(r report.Report) bool { return r.Request != earlier.Request })
}

func steps(text string) bed.Settings { return bed.Settings{Public: "steps: " + text} }

func (v vm) report(list string) (r report.Report, err error) {
	said, _ := v.Afterboot("status", "--name", list, "--json") // the exit code is the list's
	if err := json.Unmarshal([]byte(said), &r); err != nil {
		return r, fmt.Errorf("the status of list %s is %q: %w", list, said, err)
	}
	return r, nil
}

func (v vm) await(list string, accept func(report.Report) bool) (r report.Report) {
	v.T.Helper()
	bed.Eventually(v.T, func() (err error) {
		if r, err = v.report(list); err == nil && !accept(r) {
			err = fmt.Errorf("list %s: %s\nThe steps marked %q", list, bed.ShowStatus(r.Status()), v.Marks())
		}
		return err
	})
	return r
}

func isOver(r report.Report) bool { return r.State.Final() && !r.BootStepsLeft }

func waitsForAnswer(r report.Report) bool { return r.Awaits == report.AwaitsOthers }

func waitsForCommand(r report.Report) bool { return r.Awaits == report.AwaitsCommand }

// wantSuccess waits for the end of a list's run, and checks all that it has marked.
func (v vm) wantSuccess(list string, marks ...string) {
	v.T.Helper()
	bed.WantSuccess(v.T, v.await(list, isOver).Status())
	v.wantMarksOf(list, marks...)
}

func (v vm) wantFailure(list string, code failure.Code, phrases ...string) {
	v.T.Helper()
	bed.WantFailure(v.T, v.await(list, isOver).Status(), code, phrases...)
}

func (v vm) wantMarksOf(list string, want ...string) {
	v.T.Helper()
	if got := marksOf(list, v.Marks()); !slices.Equal(got, want) {
		v.T.Fatalf("list %s marked %q, want %q", list, got, want)
	}
}

func marksOf(list string, ledger []string) (marks []string) {
	for _, mark := range ledger {
		if step, isOwn := strings.CutPrefix(mark, list+"/"); isOwn {
			marks = append(marks, step)
		}
	}
	return marks
}

func (v vm) awaitMark(mark string) {
	v.T.Helper()
	bed.Eventually(v.T, func() error {
		if !slices.Contains(v.Marks(), mark) {
			return fmt.Errorf("the steps marked %q, and not %s", v.Marks(), mark)
		}
		return nil
	})
}

// reboot starts the runner as its unit would, and the guest agent if it has the extension.
func (v vm) reboot() {
	v.T.Helper()
	bed.Must(v.T, v.Machine.Reboot())
	v.start("run")
	if v.Agent.Handler != nil {
		bed.Must(v.T, v.Agent.Enable(v.T.Context()))
	}
}

func (v vm) rebootWhenAsked() {
	v.T.Helper()
	bed.Eventually(v.T, func() error {
		if v.Machine.PowerRequest() != sim.RebootRequest {
			return fmt.Errorf("no reboot was asked for, and the steps marked %q", v.Marks())
		}
		return nil
	})
	v.reboot()
}
