package app_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afterboot/afterboot/internal/control"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/report"
)

// manager is the carrier of a VM Application. Its process is "manager", and that of its `apply` has the list's name.
func (m *vm) manager(list listname.Name) *host.Carrier {
	boot, _ := m.BootID()
	return &host.Carrier{
		Kind: host.Application, Name: "the manager", Boot: boot, Patience: patience, Deployment: string(list) + "/1.0.0",
		Process: host.ProcessID{Born: "manager"}, Apply: host.ProcessID{Born: string(list)},
	}
}

// leaving has `apply` try to exit under a manager, and returns a function that says whether it has.
func (m *vm) leaving(signalled context.Context, c control.Control) (hasLeft func() bool) {
	_, leave := c.Attach(signalled, m.manager(c.Place.Name))
	go func() {
		leave()
		m.touch("left")
	}()
	return func() bool { synctest.Wait(); return m.has("left") }
}

func TestARebootDoesNotWaitForAManagerThatWaitsForAnyList(t *testing.T) {
	test(t, func(m *vm) {
		m.carryTo("first", steps("a"), m.manager("first"))
		m.touch("gone-first")
		m.carryTo("second", steps("b reboot=after", "c"), m.manager("second"))
		time.Sleep(bootTime + time.Second)
		m.expectRan("a", "b", "boot", "c")
	})
}

func TestARebootWaitsForAManagerThatHasAResultToWrite(t *testing.T) {
	for name, settings := range map[string]string{
		"a success":        steps("a"),
		"a failure":        steps("a run=exit_1"),
		"an early success": `{"reportSuccessAfter":"a","steps":[{"name":"a","run":"true"},{"name":"gate","wait":{}}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.carryTo("edr", settings, m.manager("edr"))
				m.applyTo("other", steps("b reboot=after", "c"))
				time.Sleep(5 * time.Minute)
				m.expectList("other", report.Running, "until the manager has finished")
				m.expectRan("a", "b")
				m.touch("gone-manager")
				time.Sleep(bootTime + 5*time.Second)
				m.expectRan("boot", "c")
			})
		})
	}
}

func TestALaterRebootWaitsForTheManagerToCallAgain(t *testing.T) {
	test(t, func(m *vm) {
		settings := steps("a reboot=after", "b reboot=after", "c")
		m.carryTo("edr", settings, m.manager("edr"))
		time.Sleep(bootTime + 4*time.Minute)
		m.expectList("edr", report.Running, "until the manager has called again")
		m.expectRan("a", "boot", "b")
		m.carryTo("edr", settings, m.manager("edr"))
		time.Sleep(bootTime + time.Second)
		m.expectRan("boot", "c")
	})
}

func TestALaterRebootGivesUpOnAManagerThatStaysAway(t *testing.T) {
	test(t, func(m *vm) {
		m.carryTo("edr", steps("a reboot=after", "b reboot=after", "c"), m.manager("edr"))
		time.Sleep(2*bootTime + 5*time.Minute + 5*time.Second)
		m.expectRan("a", "boot", "b", "boot", "c")
		m.expectList("edr", report.Succeeded, "after 5m0s of waiting until the manager has called again")
	})
}

func TestAnotherListsRebootWaitsForAManagerOnlyUntilItHasHadItsResult(t *testing.T) {
	for name, settings := range map[string]string{
		"a success":        steps("a reboot=after", "b"),
		"a failure":        steps("a reboot=after", "b run=exit_1"),
		"an early success": `{"reportSuccessAfter":"b","steps":[{"name":"a","run":"true","reboot":"after"},{"name":"b","run":"true"},{"name":"gate","wait":{}}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.carryTo("edr", settings, m.manager("edr"))
				time.Sleep(bootTime + time.Second)
				m.applyTo("other", steps("c reboot=after", "d reboot=after", "e"))
				time.Sleep(4 * time.Minute)
				m.expectList("other", report.Running, "until the manager has called again")
				m.expectRan("a", "boot", "b", "c")

				m.carryTo("edr", settings, m.manager("edr"))
				m.touch("gone-manager")
				time.Sleep(2*bootTime + 5*time.Second)
				m.expectRan("boot", "d", "boot", "e")
			})
		})
	}
}

func TestACarrierThatComesBackStaysForADeferredRebootUntilItsTimeIsUp(t *testing.T) {
	test(t, func(m *vm) {
		id, carrier, err := m.submitFrom(host.Pod, "download", `{"reboots":"defer","steps":[{"name":"a","run":"true","reboot":"after"}]}`, "")
		m.must(err)
		carrier.Patience = time.Minute
		began := time.Now()
		r, why, err := m.app().Carry(m.t.Context(), id, carrier, func(report.Report) {})
		m.must(err)
		if r.State != report.Rebooting || why != report.BeforeLimit || time.Since(began) < time.Minute {
			t.Errorf("%s, with the hand-over %q after %s", r.State, why, time.Since(began))
		}
		m.expectRan("a")
	})
}

func TestApplyGivesAManagerNoExitCodeWhileTheMachineGoesDown(t *testing.T) {
	test(t, func(m *vm) {
		m.set(func() { m.shuttingDown = true })
		hasLeft := m.leaving(m.t.Context(), m.app().For("edr").Control)
		time.Sleep(10 * time.Minute)
		if hasLeft() {
			t.Error("it has left before the manager")
		}
		m.touch("gone-manager")
		time.Sleep(time.Second + poll.Slowest)
		if !hasLeft() {
			t.Error("it holds up the shutdown")
		}
	})
}

func TestApplyLeavesAManagerWhenTheShutdownIsCalledOff(t *testing.T) {
	test(t, func(m *vm) {
		m.set(func() { m.shuttingDown = true })
		hasLeft := m.leaving(m.t.Context(), m.app().For("edr").Control)
		time.Sleep(time.Minute)
		m.set(func() { m.shuttingDown = false })
		time.Sleep(2 * time.Second)
		if !hasLeft() {
			t.Error("it has stayed")
		}
	})
}

func TestASignalEndsApplyOnlyOnceTheManagerHasHadTimeToGetItsOwn(t *testing.T) {
	test(t, func(m *vm) {
		signalled, signal := context.WithCancel(m.t.Context())
		signal()
		hasLeft := m.leaving(signalled, m.app().For("edr").Control)
		time.Sleep(29 * time.Second)
		if hasLeft() {
			t.Error("it has left at once")
		}
		time.Sleep(2 * time.Second)
		if !hasLeft() {
			t.Error("it cannot be stopped")
		}
	})
}

func TestAThirdRebootUnderAManagerIsWarnedOf(t *testing.T) {
	test(t, func(m *vm) {
		m.carryTo("edr", steps("gate run=sleep_1m", "a reboot=after", "b reboot=after", "c reboot=after"), m.manager("edr"))
		m.expectList("edr", report.Running, "3 steps may reboot")
		m.settle()
		m.expectList("edr", report.Succeeded, "has needed 3 reboots")
		m.expectRan("gate", "a", "boot", "b", "boot", "c", "boot")
	})
}
