//go:build integration

package steps

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/sim"
)

func awaitLog(v bed.VM, file, want string) {
	v.T.Helper()
	bed.Eventually(v.T, func() error {
		if got := v.StepLog(file); got != want {
			return fmt.Errorf("%s holds %q, want %q", file, got, want)
		}
		return nil
	})
}

func awaitRunnerGone(v bed.VM) {
	v.T.Helper()
	v.Await(sim.Final)
	bed.Eventually(v.T, func() error {
		if bed.Exists(v.Machine.Path("run/afterboot/runner.pid")) {
			return os.ErrExist
		}
		return nil
	})
}

func TestWhatADaemonPrintsLaterGoesIntoTheLog(t *testing.T) {
	t.Parallel()
	run := func(name string, test func(*testing.T, bed.VM)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, bed.NewVM(t))
		})
	}

	run("of a Custom Script command, redacted across the hand-over", func(t *testing.T, v bed.VM) {
		c := bed.NewCanaries()
		c.WatchArguments(t)
		command := fmt.Sprintf(`printf 'token %s'; (hold; echo %s later; echo trouble >&2) &`, c.Secret[:12], c.Secret[12:])
		v.Send(bed.Settings{Protected: fmt.Sprintf("secrets: {TOKEN: %s}\ncommandToExecute: %q", c.Secret, command)})
		awaitRunnerGone(v)
		pids, err := v.Machine.Processes()
		bed.Must(t, err)
		for _, pid := range pids {
			if environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)); c.In(environment) {
				t.Errorf("the secret is in the environment of process %d", pid)
			}
		}
		v.Release()
		v.AwaitIdle(0)
		if out, trouble := v.StepLog("customScript.log"), v.StepLog("customScript.err"); out != "token [redacted] later\n" || trouble != "trouble\n" {
			t.Errorf("the logs hold %q and %q", out, trouble)
		}
	})

	run("beside a later attempt, and through an upgrade", func(t *testing.T, v bed.VM) {
		v.Send(bed.Settings{Public: `steps:
- {name: a, retries: 1, retryDelay: 1s, run: 'test $AFTERBOOT_ATTEMPT = 2 || { (hold; echo daemon) & echo one; exit 1; }; echo two'}`})
		awaitRunnerGone(v)
		bed.Must(t, v.Agent.Upgrade(t.Context(), bed.Package(t), "1.0.1"))
		v.Release()
		v.AwaitIdle(0)
		if log := v.StepLog("a.log"); log != "one\n--- attempt 2 ---\ntwo\ndaemon\n" {
			t.Errorf("the log holds %q", log)
		}
	})

	run("within the cap", func(t *testing.T, v bed.VM) {
		v.Send(bed.Settings{Public: `steps: [{name: a, run: '(hold; head -c 100M /dev/zero; echo end) &'}]`})
		awaitRunnerGone(v)
		v.Release()
		v.AwaitIdle(0)
		log := v.StepLog("a.log.1") + v.StepLog("a.log")
		if len(log) > int(output.Usual)+1<<20 || !strings.HasSuffix(log, "end\n") {
			t.Errorf("the log has %d bytes, and ends in %q", len(log), log[max(0, len(log)-10):])
		}
	})

	const talker = `steps: [{name: a, run: '(hold; seq 100000; mark survived) &'}]`
	run("but not into that of the step's next run", func(_ *testing.T, v bed.VM) {
		v.Send(bed.Settings{Public: talker})
		awaitRunnerGone(v)
		v.Send(bed.Settings{Public: `steps: [{name: a, run: echo new}]`})
		awaitLog(v, "a.log", "new\n")
		v.Release()
		v.AwaitIdle(0)
		v.WantMarks("survived")
		awaitLog(v, "a.log", "new\n")
	})

	run("until Afterboot is removed", func(t *testing.T, v bed.VM) {
		v.Send(bed.Settings{Public: talker})
		awaitRunnerGone(v)
		bed.Must(t, v.Agent.Remove(t.Context()))
		v.Release()
		v.AwaitIdle(0)
		v.WantMarks("survived")
		if bed.Exists(v.Machine.Path("var/lib/afterboot")) {
			t.Error("the state folder is back")
		}
	})
}

func TestLongOutputIsMarkedAsCutAndStartsAtALine(t *testing.T) {
	t.Parallel()
	const lines = `seq -f 'line %g of the output' 1000`
	marked := regexp.MustCompile(`\n\[earlier output left out\]\nline \d+ of the output\n`)

	t.Run("in the status", func(t *testing.T) {
		t.Parallel()
		v := bed.NewVM(t)
		if s := v.Deploy(bed.Settings{Public: fmt.Sprintf("commandToExecute: %q", lines)}); !marked.MatchString(s.Message) {
			t.Errorf("Custom Script's message starts %.200q", s.Message)
		}
		// Forty tails are more than a status holds, so each is cut once more.
		for _, count := range []int{1, 40} {
			steps := []string{"steps:"}
			for i := range count {
				steps = append(steps, fmt.Sprintf("- {name: s%d, continueOnError: true, run: %q}", i, lines+"; exit 1"))
			}
			if s := v.Deploy(bed.Settings{Public: strings.Join(steps, "\n")}); !marked.MatchString(s.Substatus[0].Message) {
				t.Errorf("the first of %d steps starts %.400q", count, s.Substatus[0].Message)
			}
		}
	})

	t.Run("in afterboot logs", func(t *testing.T) {
		t.Parallel()
		v := bed.NewVM(t)
		bed.WantSuccess(t, v.Deploy(bed.Settings{Public: `steps: [{name: a, run: 'head -c 70M < <(yes "one line of the long output")'}]`}))
		printed, err := v.Machine.Command(t.Context(), v.Machine.Path("usr/local/bin/afterboot"), "logs", "a").Output()
		bed.Must(t, err)
		if want := "--- the start of this log was dropped, as it grew too long ---\none line of the long output\n"; !strings.HasPrefix(string(printed), want) {
			t.Errorf("it starts %.200q", printed)
		}
	})
}
