package app_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/status"
)

func TestOnlyWhatChangedRunsAgain(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a", "b", "c"), "a", "b", "c")
		m.update(steps("a", "b run=echo_new", "c"), "b")
		m.expect(0, "1 ran, 2 skipped")
		m.update(steps("c timeout=5s retries=3", "b run=echo_new user=root", "a when=onChange"))
		m.update(steps("a"))
		m.update(steps("a", "c"))
	})
}

func TestTimestampRepeatsAllButOnce(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a", "b when=once", "c when=everyUpdate"), "a", "b", "c")
		m.update(steps("a", "b when=once run=echo_other", "c when=everyUpdate"), "c")
		m.update(with(`"timestamp":2`, "a", "b when=once"), "a")
		m.update(with(`"timestamp":2`, "a", "b when=once revision=2"), "b")
	})
}

func TestRerunAfterOutlastsAFailureInBetween(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a", "b", "c rerunAfter=a"), "a", "b", "c")
		m.update(steps("a revision=2", "b run=exit_1", "c rerunAfter=a"), "a", "b")
		m.update(steps("a revision=2", "b", "c rerunAfter=a"), "b", "c")
	})
}

func TestAddingRerunAfterRepeatsNothingByItself(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a", "b", "c"), "a", "b", "c")
		m.update(steps("a", "b rerunAfter=a", "c"))
		m.update(steps("a revision=2", "b rerunAfter=a", "c rerunAfter=a"), "a", "b", "c")
	})
}

func TestGoingBackRepairsAHalfMadeChange(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a"), "a")
		m.update(steps("a run=exit_1"), "a")
		m.update(steps("a"), "a")
	})
}

func TestAFailureBeforeTheAttemptKeepsTheLastSuccess(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a"), "a")
		m.update(steps("a user=nobody-at-all"))
		m.expect(failure.CannotStart, `Step "a" failed`, "no such account")
		m.update(steps("a"))
		m.expect(0)
	})
}

func TestAFailureStopsTheRunAndShowsItsOutput(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a run=echo_oops;exit_7 retries=2", "b"), "a", "a", "a")
		m.expect(failure.CommandFailed, `Step "a" failed (CommandFailed): the script exited with status 7.`, "--- attempt 3 ---\noops")
		m.enable()
		m.settle()
		m.expectRan()
		m.update(steps("a run=echo_oops;exit_7 successCodes=7", "b"), "a", "b")
	})
}

func TestContinueOnErrorEndsInSuccessWithAWarning(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a run=exit_1 continueOnError=true", "b"), "a", "b")
		m.expect(0, "1 failed with continueOnError")
		if sub := m.status(0).Substatus[0]; sub.State != status.Warning || sub.Code != int(failure.CommandFailed) {
			t.Errorf("substatus is %+v", sub)
		}
	})
}

func TestCheckSkipsVerifiesAndRepairsDrift(t *testing.T) {
	test(t, func(m *vm) {
		settings := steps("a run=touch_x check=test_x", "b check=test_x", "c rerunAfter=a")
		m.update(settings, "a", "c")
		m.update(settings)
		m.set(func() { m.files["x"] = false })
		m.update(settings, "a", "c")
		m.update(steps("d check=test_never"), "d")
		m.expect(failure.CheckFailed)
	})
}

func TestTimeoutEndsAnAttemptAndAllowsARetry(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a run=exit_0_on_2;sleep_1h timeout=2s retries=1 retryDelay=1s", "b run=sleep_1h timeout=3s"), "a", "a", "b")
		m.expect(failure.TimedOut, `Step "b"`, "timeout of 3s")
	})
}

func TestDeadlineNamesWhatWasAwaitedAndStopsEvenContinueOnError(t *testing.T) {
	test(t, func(m *vm) {
		m.send(with(`"deadline":"10s"`, "a waitFor=/mnt/data continueOnError=true", "b"))
		time.Sleep(time.Second)
		m.expectState(status.Transitioning, 0, "waiting for /mnt/data to exist")
		m.settle()
		m.expect(failure.DeadlineExceeded, "deadline of 10s", "waiting for /mnt/data")
		m.expectRan()
	})
}

func TestOutputIsLiveAndRedacted(t *testing.T) {
	test(t, func(m *vm) {
		m.apply(steps("a run=echo_token=$T;sleep_3s secrets=T"), `{"secrets":{"T":"hunter2-canary"}}`)
		time.Sleep(time.Second)
		r, err := m.app().Observe()
		m.must(err)
		if got := r.Steps[0].Output; got != "token=[redacted]\n" {
			t.Errorf("output is %q", got)
		}
	})
}

func TestARotatedSecretRepeatsOnlyTheStepsThatNameIt(t *testing.T) {
	test(t, func(m *vm) {
		for _, round := range []struct{ secret, ran string }{{"one", "a b"}, {"two", "b"}} {
			m.apply(steps("a", "b secrets=T"), `{"secrets":{"T":"`+round.secret+`"}}`)
			m.settle()
			m.expectRan(strings.Fields(round.ran)...)
		}
	})
}

func TestAStepsWritesAreFlushedBeforeItsSuccessIsRecorded(t *testing.T) {
	test(t, func(m *vm) {
		var seen []string
		m.onFlush = func() {
			records, _ := m.store().Steps()
			seen = append(seen, records["a"].Phase())
		}
		m.update(steps("a"), "a")
		if len(seen) != 1 || seen[0] != string(plan.Running) {
			t.Errorf("at each flush the step was %v, want running once", seen)
		}
	})
}

func TestNoStepCountsAsDoneUnlessTheSystemsDiskWasFlushed(t *testing.T) {
	for name, step := range map[string]string{"run": "a", "in place": "a check=test_ok", "before a reboot": "a reboot=after"} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.files["ok"], m.flushError = true, errors.New("cannot flush /")
				m.send(steps(step))
				m.settle()
				m.expect(failure.MachineError, "cannot flush /")

				m.flushError = fmt.Errorf("cannot flush /data; %w", host.ErrOtherDisk)
				m.send(steps(step, "b"))
				m.settle()
				m.expect(0, "cannot flush /data")
			})
		})
	}
}

func TestACallThatAWorkerHasServedRepeatsNothingAfterItsFault(t *testing.T) {
	test(t, func(m *vm) {
		m.onFlush = func() { panic("oops") }
		m.send(steps("a run=sleep_1m"))
		m.must(m.app().Place.Call()) // as from a command that came between the runner's start and the worker's
		m.settle()
		m.expectRan("a")
	})
}

func TestABugEndsInAStatusAndLosesNoProgress(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a"), "a")
		m.onFlush = func() { panic("oops") }
		m.update(steps("a", "b run=sleep_1s", "c"), "b")
		m.expect(failure.InternalError, "oops")

		m.onFlush = nil
		m.enable()
		m.settle()
		m.expectRan("b", "c")
		m.expect(0)
	})
}

func TestWhatAScriptWroteInItsFolderOutlastsEveryChange(t *testing.T) {
	test(t, func(m *vm) {
		note := m.Path("state/work/a/note")
		m.update(steps("a"), "a")
		m.must(os.WriteFile(note, nil, 0o600))
		for _, change := range []string{"when=everyUpdate", "revision=2", "run=echo", `env={"A":"1"}`} {
			m.update(steps("a "+change), "a")
			if _, err := os.Stat(note); err != nil {
				t.Errorf("%s: %v", change, err)
			}
		}
	})
}

func TestRerunRepeatsAStepAndWhatFollowsFromIt(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a run=touch_x check=test_x", "b", "c rerunAfter=a", "d run=true;test_y", "e"), "a", "b", "c", "d")
		if _, err := m.app().Rerun(m.t.Context(), "e"); err == nil || !strings.Contains(err.Error(), `"d" comes before`) {
			t.Errorf("a step behind a failure: %v", err)
		}
		m.rerun("a")
		m.settle()
		m.expectRan("a", "c")
		m.expect(failure.CommandFailed)

		m.set(func() { m.files["y"] = true })
		m.rerun("d")
		m.settle()
		m.expectRan("d", "e")
		m.expect(0)
	})
}

func TestCustomScriptRunsOncePerNumberAndOutlivesTheDeadline(t *testing.T) {
	test(t, func(m *vm) {
		const settings = `{"commandToExecute":"sleep 5s; echo hi","deadline":"1s"}`
		m.send(settings)
		time.Sleep(3 * time.Second)
		m.enable()
		m.expect(failure.DeadlineExceeded)
		m.settle()
		m.expectRan("customScript")
		m.enable()
		if native.IsWindows {
			m.expect(0, "Command execution finished")
			m.expectStep("StdOut", status.Success, "hi")
		} else {
			m.expect(0, "Enable succeeded: \n[stdout]\nhi\n\n[stderr]\n")
		}
		m.update(settings, "customScript")
	})
}

func TestAnOverdueCustomScriptCommandNoLongerHoldsUpNewSettings(t *testing.T) {
	test(t, func(m *vm) {
		m.send(`{"commandToExecute":"sleep 1000h","deadline":"5s"}`)
		time.Sleep(time.Second)
		m.update(steps("a"), "customScript", "a")
		m.expect(0)
		if s := m.status(0); s.Code != int(failure.DeadlineExceeded) {
			t.Errorf("the earlier number has %+v", s)
		}
	})
}

func TestARerunThatWasNeverReachedLapsesWithItsRequest(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a", "b when=once"), "a", "b")
		m.send(steps("a run=sleep_3s;exit_1", "b when=once"))
		time.Sleep(time.Second)
		m.rerun("b")
		m.settle()
		m.update(steps("a", "b when=once"), "a", "a")
	})
}

func TestRerunGoesByTheSettingsAsTheyWereApplied(t *testing.T) {
	test(t, func(m *vm) {
		m.apply(steps("a"), "")
		m.settle()
		m.writeSettings(m.Path("public.json"), steps("b"))
		m.rerun("a")
		m.settle()
		m.expectRan("a", "a")
	})
}

func TestRerunOfSecretsThatWereEditedSinceChangesNothing(t *testing.T) {
	test(t, func(m *vm) {
		m.apply(steps("a"), `{"secrets":{"TOKEN":"the-first-value"}}`)
		m.settle()
		m.writeSettings(m.Path("protected.json"), `{"secrets":{"TOKEN":"another-value"}}`)
		_, err := m.app().Rerun(m.t.Context(), "a")
		if r, _ := m.app().Observe(); !failure.Has(err, failure.SettingsUnreadable) || r.Failure != nil {
			t.Errorf("got %v, and then %+v", err, r)
		}
	})
}

func TestAFailedStepFollowsOneThatAPersonRunsAgain(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a", "b", "c rerunAfter=a"+needsDisk), "a", "b", "c")
		m.put("disk", true)
		m.rerun("b")
		m.settle()
		m.rerun("a")
		m.settle()
		m.expectRan("b", "a", "c")
		m.expect(0)
	})
}

func TestARerunAfterThatIsNewOutlastsAFailure(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("x", "y"), "x", "y")
		next := with(`"deadline":"10s"`, "x revision=2", "y rerunAfter=x waitFor=/run/ready")
		m.update(next, "x")
		m.put("/run/ready", true)
		m.update(next, "y")
	})
}
