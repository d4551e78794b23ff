package app_test

import (
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/status"
)

var otherWork = map[string]string{
	"cloud-init-at-work": "waiting to reboot until cloud-init has finished",
	"apt-at-work":        "waiting to reboot until the package lock /lock (held by apt-get) is free",
}

func TestEveryKindOfRebootWaitsForOtherWork(t *testing.T) {
	for name, c := range kindsOfReboot {
		for work, activity := range otherWork {
			t.Run(name+"/"+work, func(t *testing.T) {
				test(t, func(m *vm) {
					m.touch(work)
					m.send(c.settings)
					time.Sleep(time.Minute)
					m.expectState(status.Transitioning, 0, activity)
					m.expectRan(c.before...)
					if m.has("reboot-required") {
						t.Fatal("kured has been asked for the reboot")
					}
					m.put(work, false)
					time.Sleep(time.Second)
					if m.has("reboot-required") {
						m.restart(0)
					}
					m.settle()
					m.expectRan(c.after...)
					m.expect(0)
					if message := m.status(0).Message; strings.Contains(message, "cut off") {
						t.Errorf("nothing was cut off, but the status is %q", message)
					}
				})
			})
		}
	}
}

func TestWorkThatNeverEndsOnlyDelaysARebootAndTheStatusWarns(t *testing.T) {
	for deadline, limit := range map[string]time.Duration{"85m": 30 * time.Minute, "25m": 15 * time.Minute, "12m": 10 * time.Minute} {
		t.Run(deadline, func(t *testing.T) {
			test(t, func(m *vm) {
				m.touch("cloud-init-at-work")
				m.send(with(`"deadline":"`+deadline+`"`, "a reboot=after", "b"))
				time.Sleep(limit - time.Second)
				m.expectRan("a")
				time.Sleep(time.Minute)
				m.expectRan("boot", "b")
				m.expect(0, "cloud-init has finished, so that work may have been cut off")
			})
		})
	}
}

func TestAShortDeadlineCutsNoOtherWorkOff(t *testing.T) {
	test(t, func(m *vm) {
		m.touch("apt-at-work")
		m.update(with(`"deadline":"1m"`, "a reboot=after", "b"), "a")
		m.expect(failure.DeadlineExceeded, otherWork["apt-at-work"])
		m.boot("b")
		m.expect(0)
	})
}

func TestARefusedRebootIsAskedForAgainButNotUnderAPackageManager(t *testing.T) {
	test(t, func(m *vm) {
		m.refuseReboot = true
		m.send(steps("a reboot=after", "b"))
		time.Sleep(time.Minute + time.Second)
		m.expectState(status.Transitioning, 0, "asking again", "access denied")
		m.touch("apt-at-work")
		m.set(func() { m.refuseReboot = false })
		time.Sleep(10 * time.Minute)
		m.expectRan("a")
		m.put("apt-at-work", false)
		m.settle()
		m.expectRan("boot", "b")
		m.expect(0)
	})
}

func TestARebootThatIsRefusedUntilTheDeadlineFailsWithTheRefusal(t *testing.T) {
	test(t, func(m *vm) {
		m.refuseReboot = true
		m.send(with(`"deadline":"10s"`, "a reboot=after"))
		time.Sleep(11 * time.Second)
		m.expect(failure.RebootFailed, "access denied")
	})
}

func TestACarrierThatNeverEndsOnlyDelaysARebootAndTheStatusWarns(t *testing.T) {
	test(t, func(m *vm) {
		m.carry(host.Extension, steps("a reboot=after", "b"))
		time.Sleep(14 * time.Minute)
		m.expectRan("a")
		m.settle()
		r, err := m.app().Observe()
		m.must(err)
		if r.State != report.Succeeded || !strings.Contains(strings.Join(r.Warnings, " "), "the carrier has finished, so that work may have been cut off") {
			t.Errorf("the run is %s, with the warnings %q", r.State, r.Warnings)
		}
	})
}
