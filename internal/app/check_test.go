package app_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

// unfinished has the ways in which an attempt can do its work and yet not be recorded as done.
var unfinished = map[string]struct {
	keys string
	then func(m *vm, settings func(more string) string)
}{
	"crash":     {"run=touch_ok;sleep_1h", func(m *vm, _ func(string) string) { m.crash() }},
	"power cut": {"run=touch_ok;sleep_1h", func(m *vm, _ func(string) string) { m.restart(0) }},
	"retry":     {"run=touch_ok;exit_1 retries=1", func(*vm, func(string) string) {}},
	"update":    {"run=touch_ok;exit_1", func(m *vm, settings func(string) string) { m.send(settings("")) }},
	"edit":      {"run=touch_ok;exit_1", func(m *vm, settings func(string) string) { m.send(settings(` env={"A":"1"}`)) }},
	"timeout":   {"run=touch_ok;sleep_1h timeout=500ms", func(m *vm, settings func(string) string) { m.send(settings("")) }},
}

func TestACheckThatPassesForgetsNothingThatAnUnfinishedAttemptOwed(t *testing.T) {
	for how, c := range unfinished {
		for _, reboot := range []string{"never", "after", "itself", "ifRequired"} {
			t.Run(how+"/"+reboot, func(t *testing.T) {
				test(t, func(m *vm) {
					const follower = "y rerunAfter=x"
					x := "x check=test_ok reboot=" + reboot + " " + c.keys
					settings := func(more string) string { return steps(x+more, follower) }
					m.update(steps("x", follower), "x", "y")
					m.put("reboot-required", true)
					m.send(settings(""))
					time.Sleep(time.Second)
					c.then(m, settings)
					m.settle()
					want := []string{"x", "y"}
					if reboot != "never" || how == "power cut" {
						want = slices.Insert(want, 1, "boot")
					}
					m.expectRan(want...)
					m.expect(0)
					m.update(settings(""))
				})
			})
		}
	}
}

func TestACheckThatPassesWithNoAttemptBringsNoReboot(t *testing.T) {
	test(t, func(m *vm) {
		m.files["ok"], m.files["reboot-required"] = true, true
		m.update(steps("a check=test_ok reboot=after", "b check=test_ok reboot=itself", "c check=test_ok reboot=ifRequired"))
		m.expect(0, "3 skipped")
	})
}

func TestAScriptThatFailedToRebootGetsItsRebootOnceThatIsLeftToAfterboot(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("x run=touch_ok check=test_ok reboot=itself"), "x")
		m.expect(failure.RebootFailed)
		m.update(steps("x run=touch_ok check=test_ok reboot=after"), "boot")
		m.expect(0)
	})
}

func TestACheckThatIsSlowToPassAfterTheRebootCostsNoSecondOne(t *testing.T) {
	for _, keys := range []string{"reboot=after", "reboot=itself run=reboot"} {
		t.Run(keys, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(steps("x check=test_ok retries=1 retryDelay=1m "+keys, "y"))
				time.Sleep(bootTime + 30*time.Second)
				m.put("ok", true)
				m.settle()
				m.expectRan("x", "boot", "y")
				m.expect(0)
			})
		})
	}
}

func TestARebootThatAScriptDidNotLiveToAskForKeepsToTheRules(t *testing.T) {
	test(t, func(m *vm) {
		const x = "x check=test_ok run=touch_ok;exit_1 reboot="
		m.update(steps(x+"itself"), "x")
		m.update(with(`"maxReboots":0`, x+"itself"))
		m.expect(failure.TooManyReboots)
		m.update(with(`"reboots":"defer","deadline":"5s"`, x+"after"))
		m.expect(failure.RebootDeferred)
	})
}

func TestAStepThatRunsOnceIsCheckedAfterItsRebootUnderNewerSettingsToo(t *testing.T) {
	const x = "x when=once reboot=after run=sleep_5s check=test_never"
	for name, before := range map[string]time.Duration{"while it runs": time.Second, "after the deadline has passed on the boot": time.Hour} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(with(`"deadline":"10s"`, x))
				time.Sleep(before)
				m.update(steps(x, "y"), "x", "boot")
				m.expect(failure.CheckFailed)
			})
		})
	}
}

func TestNoCheckStandsInForARunThatAPersonAskedFor(t *testing.T) {
	for name, c := range map[string]struct {
		keys string
		then func(*vm)
	}{
		"crash": {"run=exit_0_on_2;sleep_1h", (*vm).crash},
		"retry": {"run=exit_1_on_1 retries=1", func(*vm) {}},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				settings := steps("x check=test_ok "+c.keys, "y rerunAfter=x")
				m.put("ok", true)
				m.update(settings, "y")
				m.rerun("x")
				time.Sleep(time.Second)
				c.then(m)
				m.settle()
				m.expectRan("x", "x", "y")
				m.update(settings)
				m.expect(0)
			})
		})
	}
}

func TestAFailedRerunOfAStepThatWasDoneLeavesItsCheckInChargeAndOwesNothing(t *testing.T) {
	test(t, func(m *vm) {
		settings := steps("join run=exit_1 check=test_joined reboot=after", "y rerunAfter=join")
		m.put("joined", true)
		m.update(settings, "y")
		for range 2 {
			m.rerun("join")
			m.settle()
			m.expectRan("join")
			m.expect(failure.CommandFailed)
		}
		m.update(settings)
		m.expect(0)
	})
}

func TestAFailedRerunOfAStepThatHadFailedStillOwesItsReboot(t *testing.T) {
	test(t, func(m *vm) {
		settings := steps("x run=touch_ok;exit_1 check=test_ok reboot=after")
		m.update(settings, "x")
		m.rerun("x")
		m.settle()
		m.update(settings, "x", "boot")
	})
}

func TestARerunThatFailsWithNewInputsIsNotMadeGoodByTheOldWorksCheck(t *testing.T) {
	test(t, func(m *vm) {
		const follower = "y rerunAfter=x"
		m.update(steps("x", follower), "x", "y")
		m.put("ok", true)
		changed := steps("x check=test_ok reboot=after run=true;test_mended", follower)
		m.update(changed)
		m.rerun("x")
		m.settle()
		m.expectRan("x")
		m.put("mended", true)
		m.update(changed, "x", "boot", "y")
		m.expect(0)
	})
}

func TestARerunWithOtherInputsIsStillOneThatNoCheckStandsInFor(t *testing.T) {
	test(t, func(m *vm) {
		m.put("ok", true)
		m.update(steps("x check=test_ok"))
		m.update(with(`"deadline":"5s"`, "x check=test_ok waitFor=/run/ready run=exit_1_on_1 retries=1 retryDelay=1s"))
		m.put("/run/ready", true)
		m.rerun("x")
		m.settle()
		m.expectRan("x", "x")
	})
}

func TestACheckSpeaksForARerunOfAFailedStepThatWasCutOff(t *testing.T) {
	for _, how := range []string{"crash", "power cut", "retry"} {
		t.Run(how, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(steps("x check=test_ok "+strings.Replace(unfinished[how].keys, "run=", "run=true;test_mended;", 1), "y"))
				m.settle()
				m.expect(failure.CommandFailed)
				m.set(func() { m.ran = nil })
				m.put("mended", true)
				m.rerun("x")
				time.Sleep(time.Second)
				unfinished[how].then(m, nil)
				m.settle()
				want := []string{"x", "y"}
				if how == "power cut" {
					want = slices.Insert(want, 1, "boot")
				}
				m.expectRan(want...)
				m.expect(0)
			})
		})
	}
}

func TestAVerifyThatIsAlwaysCutOffEndsItsStep(t *testing.T) {
	test(t, func(m *vm) {
		m.put("there", true)
		m.send(steps("a verify=test_there;sleep_1m"))
		for range 10 {
			time.Sleep(10 * time.Second)
			m.restart(0)
		}
		m.settle()
		m.expect(failure.Interrupted)
	})
}

func TestARerunAfterAVerifyWasCutOffRunsTheScript(t *testing.T) {
	test(t, func(m *vm) {
		m.put("there", true)
		m.update(with(`"deadline":"1m"`, "a verify=test_there;sleep_2m"), "a")
		m.rerun("a")
		m.settle()
		m.expectRan("a")
	})
}

func TestAStepsTimeIncludesItsProof(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a run=sleep_10s verify=sleep_5s"), "a", "a")
		m.expectStep("a", status.Success, "Succeeded in 15s")
	})
}
