package app_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

func TestEveryWayToReboot(t *testing.T) {
	for name, c := range map[string]struct {
		step string
		ran  []string
	}{
		"declared":          {"x reboot=after", []string{"x", "boot"}},
		"exit 194":          {"x run=exit_194_on_1", []string{"x", "boot", "x"}},
		"required":          {"x run=touch_reboot-required reboot=ifRequired", []string{"x", "boot"}},
		"not required":      {"x reboot=ifRequired", []string{"x"}},
		"itself, exiting":   {"x run=reboot reboot=itself", []string{"x", "boot"}},
		"itself, cut off":   {"x run=reboot;sleep_1h reboot=itself", []string{"x", "boot"}},
		"itself, failing":   {"x run=reboot;exit_1 reboot=itself", []string{"x", "boot"}},
		"undeclared":        {"x run=exit_0_on_2;reboot;sleep_1h", []string{"x", "boot", "x"}},
		"undeclared, last":  {"x run=reboot", []string{"x", "boot"}},
		"checked after it":  {"x run=touch_ok reboot=after check=test_ok", []string{"x", "boot"}},
		"found done by now": {"x run=touch_ok;reboot;sleep_1h check=test_ok", []string{"x", "boot"}},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.update(steps("before", c.step, "after"), append(append([]string{"before"}, c.ran...), "after")...)
				m.expect(0, "3 ran")
			})
		})
	}
}

func TestEndlessRebootsStop(t *testing.T) {
	for name, c := range map[string]struct {
		settings string
		code     failure.Code
		runs     int
	}{
		"exit 194":   {with(`"maxReboots":2`, "x run=exit_194"), failure.TooManyReboots, 3},
		"none":       {with(`"maxReboots":0`, "x run=reboot reboot=itself"), failure.TooManyReboots, 0},
		"undeclared": {steps("x run=reboot;sleep_1h"), failure.Interrupted, 6},
		"not again":  {steps("x run=reboot;sleep_1h onInterrupt=fail"), failure.Interrupted, 1},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(c.settings)
				m.settle()
				m.expect(c.code)
				runs := 0
				for _, name := range get(m, func() []string { return m.ran }) {
					if name == "x" {
						runs++
					}
				}
				if runs != c.runs {
					t.Errorf("it ran %d times, want %d", runs, c.runs)
				}
			})
		})
	}
}

func TestACheckTellsAPowerCutFromAStepsOwnReboot(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("x run=sleep_5s;touch_ok;reboot reboot=itself check=test_ok"))
		time.Sleep(time.Second)
		m.restart(0)
		m.settle()
		m.expectRan("x", "boot", "x", "boot")
		m.expect(0)
	})
}

func TestNewerSettingsDoNotTakeAScriptThatWasCutOffForDone(t *testing.T) {
	for name, c := range map[string]struct {
		before, after string
		ran           []string
	}{
		"cut off":             {"sleep_5s;touch_ok;reboot", "sleep_5s;touch_ok;reboot", []string{"x", "boot", "x", "boot", "y"}},
		"cut off and changed": {"sleep_5s;touch_ok;reboot", "touch_ok;reboot", []string{"x", "boot", "x", "boot", "y"}},
		"done":                {"touch_ok;sleep_1h", "touch_ok;sleep_1h", []string{"x", "boot", "y"}},
		"done and changed":    {"touch_ok;sleep_1h", "reboot", []string{"x", "boot", "y"}},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				const x = "x when=once reboot=itself check=test_ok run="
				m.send(steps(x + c.before))
				time.Sleep(time.Second)
				m.send(steps(x+c.after, "y"))
				m.restart(0)
				m.settle()
				m.expectRan(c.ran...)
				m.expect(0)
			})
		})
	}
}

func TestAStepThatShouldRebootItselfAndDoesNotFails(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("x reboot=itself", "y"), "x")
		m.expect(failure.RebootFailed, "no reboot began within 5m")
	})
}

func TestAMissedRebootIsNotChargedToNewerSettings(t *testing.T) {
	for next, ran := range map[string][]string{
		"x run=reboot reboot=itself":                      {"x", "x", "boot", "y"},
		"x run=reboot reboot=itself continueOnError=true": {"x", "x", "boot", "y"},
		"x run=sleep_5s reboot=after":                     {"x", "x", "boot", "y"},
		"x":                                               {"x", "x", "y"},
		"z":                                               {"x", "z", "y"},
	} {
		t.Run(next, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(steps("x run=sleep_5s reboot=itself"))
				time.Sleep(time.Second)
				m.update(steps(next, "y"), ran...)
				m.expect(0)
			})
		})
	}
}

func TestAnotherStepsRebootDoesNotCompleteAScriptThatACrashCutOff(t *testing.T) {
	test(t, func(m *vm) {
		const x = "x run=sleep_5s;reboot reboot=itself"
		m.send(steps(x))
		time.Sleep(time.Second)
		m.send(steps("kernel reboot=after", x))
		m.crash()
		m.settle()
		m.expectRan("x", "kernel", "boot", "x", "boot")
	})
}

func TestARefusedRebootIsMadeGoodByAnyLaterOne(t *testing.T) {
	test(t, func(m *vm) {
		m.refuseReboot = true
		m.update(steps("x reboot=after", "y"), "x")
		m.expect(failure.RebootFailed, "access denied")
		m.restart(0)
		m.settle()
		m.expectRan("boot", "y")
		m.expect(0)
	})
}

func TestNothingStartsOrFailsDuringAShutdown(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a run=sleep_2s;exit_1_on_1", "b"))
		time.Sleep(time.Second)
		m.set(func() { m.shuttingDown = true })
		time.Sleep(5 * time.Second)
		m.expectRan("a")
		m.expectState(status.Transitioning, 0)
		m.restart(0)
		m.settle()
		m.expectRan("boot", "a", "b")
	})
}

func TestTheDeadlineCountsPoweredOnTimeAcrossReboots(t *testing.T) {
	for deadline, code := range map[string]failure.Code{"30s": failure.DeadlineExceeded, "40s": 0} {
		t.Run(deadline, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(with(`"deadline":"`+deadline+`"`, "a run=sleep_5s", "b run=sleep_7s"))
				time.Sleep(6 * time.Second)
				m.restart(48 * time.Hour) // then 20s of booting, and b's 7s again
				m.settle()
				m.expect(code)
			})
		})
	}
}

func TestTheTimeSpentIsOnDiskWhileAStepRuns(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a run=sleep_1h"))
		time.Sleep(10 * time.Minute)
		q, err := m.store().Queue()
		m.must(err)
		if q.Current.Spent < 9*time.Minute {
			t.Errorf("a power cut now would leave %v spent", q.Current.Spent)
		}
	})
}

func TestCustomScriptIsNotRepeatedAfterARebootUnlessItAsked(t *testing.T) {
	test(t, func(m *vm) {
		m.update(`{"commandToExecute":"reboot; sleep 1h"}`, "customScript", "boot")
		m.expect(failure.Interrupted, "Enable failed: ", "exit with 194")
		m.update(`{"commandToExecute":"exit 194 on 1"}`, "customScript", "boot", "customScript")
		m.expect(0)
	})
}

func TestACustomScriptCommandThatIsOverdueComesToItsOwnEndAfterAReboot(t *testing.T) {
	test(t, func(m *vm) {
		m.update(`{"deadline":"10s","commandToExecute":"sleep 20s;exit 194 on 1"}`, "customScript", "boot", "customScript")
		m.expect(0)
		m.update(`{"deadline":"10s","commandToExecute":"sleep 20s;reboot;sleep 1h"}`, "customScript", "boot")
		m.expect(failure.Interrupted)
	})
}

func TestWorkThatIsDoneIsNotRepeatedForWhatGoesWrongAfterIt(t *testing.T) {
	for name, c := range map[string]struct {
		keys, step string
		code       failure.Code
		then       []string
	}{
		"over maxReboots":      {`"maxReboots":0`, "x reboot=after", failure.TooManyReboots, []string{"boot"}},
		"required, and over":   {`"maxReboots":0`, "x run=touch_reboot-required reboot=ifRequired", failure.TooManyReboots, []string{"boot"}},
		"deadline on the boot": {`"deadline":"10s"`, "x run=touch_ok reboot=after check=test_ok", failure.DeadlineExceeded, nil},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(with(c.keys, c.step))
				m.settle()
				m.expect(c.code)
				m.set(func() { m.ran = nil })
				m.update(steps(c.step), c.then...)
				m.expect(0)
			})
		})
	}
}

func TestAPathIsNotAwaitedAgainForTheCheckAfterAReboot(t *testing.T) {
	test(t, func(m *vm) {
		m.files["/run/ready"] = true
		m.send(steps("x run=touch_ok waitFor=/run/ready reboot=after check=test_ok"))
		time.Sleep(time.Second)
		m.set(func() { m.files["/run/ready"] = false })
		m.settle()
		m.expect(0)
	})
}

func TestADeferredRebootIsAwaitedAndResumesEvenAfterTheDeadline(t *testing.T) {
	test(t, func(m *vm) {
		m.send(with(`"reboots":"defer","deadline":"5s"`, "x reboot=after", "y"))
		time.Sleep(time.Second)
		m.expectState(status.Transitioning, 0, "deferred")
		m.settle()
		m.expect(failure.RebootDeferred)
		if m.expectRan("x"); !m.has("reboot-required") {
			t.Error("no reboot was asked for")
		}
		m.restart(0)
		m.settle()
		m.expectRan("boot", "y")
		m.expect(0)
	})
}

func TestTheWarningOfADeferredRebootGoesWithThatReboot(t *testing.T) {
	test(t, func(m *vm) {
		m.send(with(`"reboots":"defer"`, "kernel reboot=after"))
		time.Sleep(time.Minute)
		m.update(with(`"reboots":"defer"`, "fix"), "kernel", "fix")
		warns := func() bool { return strings.Contains(fmt.Sprint(m.status(m.sequence)), "kernel") }
		if !warns() {
			t.Errorf("no word of the reboot: %+v", m.status(m.sequence))
		}
		m.boot()
		if warns() {
			t.Errorf("the warning outlasts the reboot: %+v", m.status(m.sequence))
		}
	})
}

// kindsOfReboot has settings for each way to a reboot, with what runs before that is let through and what after.
var kindsOfReboot = map[string]struct {
	settings      string
	before, after []string
}{
	"after":    {steps("a reboot=after", "b"), []string{"a"}, []string{"boot", "b"}},
	"exit 194": {steps("a run=exit_194_on_1", "b"), []string{"a"}, []string{"boot", "a", "b"}},
	"itself":   {steps("a run=reboot reboot=itself", "b"), nil, []string{"a", "boot", "b"}},
	"deferred": {with(`"reboots":"defer"`, "a reboot=after", "b"), []string{"a"}, []string{"boot", "b"}},
}

func TestAPlannedRebootIsNoInterruptionOfTheProofAfterIt(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a reboot=after retries=8 verify=test_done"))
		m.settle()
		m.expectRan(slices.Repeat([]string{"a", "boot"}, 9)...)
		m.expect(failure.CheckFailed)
	})
}

func TestAScriptsOwnRebootThatItsProofDisownsCountsAsOneInterruption(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a reboot=itself run=reboot;sleep_1m verify=test_done"))
		m.settle()
		m.expectRan(slices.Repeat([]string{"a", "boot"}, 6)...)
		m.expect(failure.Interrupted, "cut it off 6 times", "its verify or check can pass")
	})
}

func TestAProofThatFailsAfterItsRebootWaitsForThePathInWaitFor(t *testing.T) {
	test(t, func(m *vm) {
		m.put("/run/x", true)
		m.send(steps("a reboot=after waitFor=/run/x run=sleep_2s verify=test_/run/x"))
		time.Sleep(time.Second)
		m.put("/run/x", false)
		time.Sleep(time.Minute)
		m.expectState(status.Transitioning, 0, "waiting for /run/x")
		m.put("/run/x", true)
		m.settle()
		m.expectRan("a", "boot")
		m.expect(0)
	})
}
