package app_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/internal/control"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/status"
)

func TestALaterBootRunsEveryBootStepsAndLeavesTheStatusAlone(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a when=everyBoot", "b", "c rerunAfter=a", "d when=everyUpdate"), "a", "b", "c", "d")
		before := m.status(0)
		m.restart(0)
		m.settle()
		m.expectRan("boot", "a", "c")
		if diff := cmp.Diff(before, m.status(0)); diff != "" {
			t.Error(diff)
		}
		m.enable()
		m.settle()
		m.expectRan()
	})
}

func TestALaterBootRetriesNoFailedStep(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a when=everyBoot", "b run=exit_1", "c when=everyBoot"), "a", "b")
		m.restart(0)
		m.settle()
		m.expectRan("boot", "a")
		m.expect(failure.CommandFailed, `Step "b"`)
	})
}

func TestOneBadBootIsReportedAndTheNextMayBeGood(t *testing.T) {
	test(t, func(m *vm) {
		m.files["disk"] = true
		m.update(steps("a when=everyBoot run=true;test_disk"), "a")
		for _, boot := range []struct {
			disk bool
			code failure.Code
		}{{false, failure.CommandFailed}, {true, 0}} {
			m.set(func() { m.files["disk"] = boot.disk })
			m.restart(0)
			m.settle()
			m.expectRan("boot", "a")
			m.expect(boot.code)
		}
	})
}

// needsDisk is a script that fails while the machine lacks the file disk.
const needsDisk = " run=true;test_disk"

func TestOneBadBootStopsNoStepForGood(t *testing.T) {
	for name, c := range map[string]struct {
		settings         string
		first, bad, good []string
		fails            string
		code             failure.Code
	}{
		"before a step that has failed": {
			steps("a when=everyBoot"+needsDisk, "b run=exit_1"),
			[]string{"a", "b"}, []string{"a"}, []string{"a"}, "a", failure.CommandFailed,
		},
		"one that follows": {
			steps("a when=everyBoot", "b rerunAfter=a"+needsDisk, "c when=everyBoot"),
			[]string{"a", "b", "c"}, []string{"a", "b", "c"}, []string{"a", "b", "c"}, "b", 0,
		},
		"before reportSuccessAfter": {
			with(`"reportSuccessAfter":"b"`, "a when=everyBoot"+needsDisk, "b", "c"),
			[]string{"a", "b", "c"}, []string{"a"}, []string{"a"}, "a", 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.put("disk", true)
				m.update(c.settings, c.first...)
				before := m.status(0)
				m.put("disk", false)
				m.boot(c.bad...)
				m.expect(failure.CommandFailed, `Step "`+c.fails+`"`)
				m.put("disk", true)
				m.boot(c.good...)
				if m.expect(c.code); c.code != 0 && m.status(0).Message != before.Message {
					t.Errorf("the first failure has become %q", m.status(0).Message)
				}
			})
		})
	}
}

func TestAStepThatWasAllowedToFailIsDueAgainAtABootDuringTheRun(t *testing.T) {
	test(t, func(m *vm) {
		const mayFail = " continueOnError=true" + needsDisk
		m.update(steps("a when=everyBoot"+mayFail, "b rerunAfter=a"+mayFail, "other"+mayFail, "driver run=touch_disk reboot=after"),
			"a", "b", "other", "driver", "boot", "a", "b")
	})
}

func TestABadBootAfterOneThatStalledIsStillOnlyOneBadBoot(t *testing.T) {
	test(t, func(m *vm) {
		m.put("disk", true)
		m.update(with(`"reboots":"defer","deadline":"10s"`, "a when=everyBoot"+needsDisk, "z when=everyBoot reboot=ifRequired run=sleep_2s"), "a", "z")
		m.restart(0)
		m.put("reboot-required", true)
		m.settle()
		m.expectRan("boot", "a", "z")
		m.expect(failure.RebootDeferred)
		m.put("disk", false)
		m.boot("a", "z")
		m.expect(failure.CommandFailed, `Step "a"`)
		m.put("disk", true)
		m.boot("a", "z")
		m.expect(0)
	})
}

func TestAStepThatAFailedRequestNeverCameBackToIsNotShownAsRunning(t *testing.T) {
	test(t, func(m *vm) {
		m.put("disk", true)
		m.send(steps("a when=everyBoot"+needsDisk, "b run=sleep_1h"))
		time.Sleep(time.Minute)
		m.put("disk", false)
		m.expectRan("a", "b")
		m.boot("a")
		m.expect(failure.CommandFailed, `Step "a"`)
		m.expectStep("b", status.Warning, status.Pending)
	})
}

func TestABootStepsDeferredRebootKeepsNoOtherBootStepFromRunning(t *testing.T) {
	test(t, func(m *vm) {
		m.put("fine", true)
		m.update(with(`"reboots":"defer"`, "a when=everyBoot reboot=after check=test_fine", "b when=everyBoot"), "b")
		m.put("fine", false)
		m.restart(0)
		time.Sleep(time.Minute)
		m.expectRan("boot", "a", "b")
		m.settle()
		m.expect(failure.RebootDeferred)
	})
}

func TestABootStepThatRunsOutOfTimeStaysReportedWhenTheOthersHaveRun(t *testing.T) {
	test(t, func(m *vm) {
		m.put("fast", true)
		m.update(`{"deadline":"1m","steps":[
			{"name":"a","when":"everyBoot","continueOnError":true,"run":"sleep 2m","check":"test fast"},
			{"name":"b","when":"everyBoot","run":"true"}]}`, "b")
		m.put("fast", false)
		m.boot("a", "b")
		m.expect(failure.DeadlineExceeded, `"a"`)
	})
}

func TestAFailedUpdateWithANewTimestampStopsNoBootStep(t *testing.T) {
	test(t, func(m *vm) {
		m.update(with(`"timestamp":1`, "app", "mount when=everyBoot"), "app", "mount")
		m.update(with(`"timestamp":2`, "app run=exit_1", "mount when=everyBoot"), "app")
		m.boot("mount")
	})
}

func (m *vm) observe() report.Report {
	m.t.Helper()
	r, err := m.app().Observe()
	m.must(err)
	return r
}

func TestTheCommandLineShowsTheBootStepsThatAzureIsNotToldOf(t *testing.T) {
	test(t, func(m *vm) {
		m.put("/run/disk", true)
		m.update(steps("a", "mount when=everyBoot waitFor=/run/disk run=sleep_10s"), "a", "mount")
		before := m.status(0)
		expectAt := func(activity string) {
			t.Helper()
			time.Sleep(time.Second)
			want := `The steps for this boot are not finished. Step "mount" (2 of 2): ` + activity + "."
			if r := m.observe(); r.Headline() != want || r.State != report.Succeeded || r.Over() {
				t.Errorf("the run is %s, and over is %t: %s", r.State, r.Over(), r.Headline())
			}
			if diff := cmp.Diff(before, m.status(0)); diff != "" {
				t.Error(diff)
			}
		}
		m.put("/run/disk", false)
		m.restart(0)
		expectAt("waiting for /run/disk to exist")
		m.put("/run/disk", true)
		expectAt("running")

		m.settle()
		if r := m.observe(); r.Headline() != before.Message || !r.Over() {
			t.Errorf("at the end: %s", r.Headline())
		}
	})
}

func TestBootStepsAreAwaitedOnlyIfARunnerWillComeToThem(t *testing.T) {
	for name, c := range map[string]struct {
		step    string
		systemd bool
		then    func(*vm)
		// left says that steps are left, and awaited that a runner will come to them.
		left, awaited bool
	}{
		"the runner's service is still to start": {step: "a when=everyBoot", systemd: true, left: true, awaited: true},
		"there is no service":                    {step: "a when=everyBoot", left: true},
		"there is no boot step":                  {step: "a", systemd: true},
		"the extension is disabled":              {step: "a when=everyBoot", systemd: true, left: true, then: func(m *vm) { m.must(m.app().Pause(m.t.Context())) }},
		"the runner has given up": {step: "a when=everyBoot", systemd: true, left: true, then: func(m *vm) {
			m.must(os.RemoveAll(m.Path("state/checkpoint/settings")))
			m.must(os.Remove(m.agent(0).SettingsFile))
			m.must(m.StartRunner())
			m.settle()
			m.expect(failure.StateUnreadable)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				if c.systemd {
					m.put("service-manager", true)
				}
				m.update(steps(c.step), "a")
				m.set(func() { m.boots++ })
				if c.then != nil {
					c.then(m)
				}
				if r := m.observe(); r.BootStepsLeft != c.left || r.Over() == c.awaited {
					t.Errorf("got: %s", r.Headline())
				}
			})
		})
	}
}

func TestAFailureStaysTheHeadlineWhileBootStepsRun(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a when=everyBoot run=sleep_10s", "b run=exit_1"), "a", "b")
		m.restart(0)
		time.Sleep(time.Second)
		first, rest, _ := strings.Cut(m.observe().Headline(), "\n")
		if !strings.HasPrefix(first, `Step "b" failed`) || !strings.Contains(rest, `Step "a" (1 of 2): running`) {
			t.Errorf("got %q, and then %q", first, rest)
		}
	})
}

func TestABootStepsRowAndLogAreThisBoots(t *testing.T) {
	test(t, func(m *vm) {
		settings := steps("a when=everyBoot run=sleep_10s", "once", "b when=everyBoot run=echo_b")
		m.update(settings, "a", "once", "b")
		m.restart(0)
		time.Sleep(time.Second)
		var states []report.State
		for _, row := range m.observe().Steps {
			states = append(states, row.State)
		}
		if diff := cmp.Diff([]report.State{report.Running, report.Succeeded, report.Pending}, states); diff != "" {
			t.Error(diff)
		}
		m.enable()
		m.expect(0, "Succeeded: 2 ran, 0 skipped, 1 is running again.")

		var printed strings.Builder
		m.must(m.app().PrintLogs(m.t.Context(), control.Logs{Step: "b", Follow: true, Stdout: &printed, Stderr: &printed}))
		m.expectRan("boot", "a", "b")
		if printed.String() != "b\n" {
			t.Errorf("got %q", printed.String())
		}
	})
}

func TestAFailureThatHasHeldStepsUpSaysSoOnceItsBootStepWorks(t *testing.T) {
	test(t, func(m *vm) {
		settings := func() string { return steps("mount when=everyBoot run=echo_mounting;test_disk", "app") }
		m.put("disk", true)
		m.update(settings(), "mount", "app")
		m.put("disk", false)
		m.boot("mount")
		m.update(settings(), "mount")
		m.put("disk", true)
		m.boot("mount")
		m.expect(failure.CommandFailed, `step "mount" has worked at a boot since`)
		if message := m.status(m.sequence).Message; strings.Contains(message, "mounting") {
			t.Errorf("the failure has a later run's output: %s", message)
		}
		m.rerun("mount")
		m.settle()
		m.expect(0)
	})
}
