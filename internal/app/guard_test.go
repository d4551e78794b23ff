package app_test

import (
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
)

func TestWhatAsksForAStepByNameWinsOverItsCheckUntilItHasSucceeded(t *testing.T) {
	for name, c := range map[string]struct {
		a, x  string
		first []string
	}{
		"revision":   {"a", "revision=2", []string{"x"}},
		"rerunAfter": {"a revision=2", "", []string{"a", "x"}},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				const x = "x check=test_ok rerunAfter=a run=true;test_mended "
				m.put("ok", true)
				m.update(steps("a", x), "a")
				m.update(steps(c.a, x+c.x), c.first...)
				m.expect(failure.CommandFailed)
				m.put("mended", true)
				m.update(steps(c.a, x+c.x), "x")
				m.update(steps(c.a, x+c.x))
				m.expect(0)
			})
		})
	}
}

func TestAGuardedChangeStaysUnappliedThroughRebootsAndUpdates(t *testing.T) {
	test(t, func(m *vm) {
		const y, z = "y rerunAfter=x", "z reboot=after"
		m.update(steps("x run=touch_ok check=test_ok", y), "x", "y")
		m.update(steps("x run=echo check=test_ok", y, z), "z", "boot")
		m.expect(0, `The change to step "x" was not applied`)
		m.update(steps("x run=echo check=test_ok", y, z))
		m.expect(0, `The change to step "x" was not applied`)

		m.update(steps("x run=touch_ok check=test_ok", y, z))
		if s := m.status(m.sequence); strings.Contains(s.Message, "not applied") {
			t.Errorf("the change was taken back, and the status says %q", s.Message)
		}
		m.update(steps("x run=echo verify=test_ok", y, z), "x", "y")
	})
}

func TestAVerifyNeverStandsInForARun(t *testing.T) {
	for how, c := range unfinished {
		t.Run(how, func(t *testing.T) {
			test(t, func(m *vm) {
				settings := func(more string) string { return steps("x verify=test_ok " + c.keys + more) }
				m.put("ok", true)
				m.send(settings(""))
				time.Sleep(time.Second)
				c.then(m, settings)
				m.settle()
				if runs := strings.Count(strings.Join(get(m, func() []string { return m.ran }), " "), "x"); runs != 2 {
					t.Errorf("it ran %d times, want 2", runs)
				}
			})
		})
	}
}

func TestAVerifyFindsDriftAndMustPassAfterTheReboot(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("x verify=test_ok reboot=after"), "x", "boot")
		m.expect(failure.CheckFailed, "its verify exited with status 1")
		mended := steps("x run=touch_ok verify=test_ok reboot=after")
		m.update(mended, "x", "boot")
		m.update(mended)
		m.put("ok", false)
		m.update(mended, "x", "boot")
		m.expect(0)
	})
}

func TestDriftThatACheckKeepsFromBeingMendedIsAFailure(t *testing.T) {
	test(t, func(m *vm) {
		settings := steps("x run=touch_made;touch_ok check=test_made verify=test_ok retries=2")
		m.update(settings, "x")
		m.put("ok", false)
		m.update(settings)
		m.expect(failure.CheckFailed, "keeps it from running")
		m.put("ok", true)
		m.update(settings)
		m.expect(0)
	})
}

func TestABackupStopsBeforeAStepThatRanOnce(t *testing.T) {
	settings := func() string {
		return steps("a", "mkfs when=once rerunAfter=a continueOnError=true", "z when=everyBoot")
	}
	restore := func(m *vm) {
		m.update(settings(), "a", "mkfs", "z")
		m.put("backup", true)
		m.set(func() { m.id = "vm-2" })
		m.boot()
	}
	t.Run("until it is adopted", func(t *testing.T) {
		test(t, func(m *vm) {
			restore(m)
			for range 2 {
				m.update(settings())
				m.expect(failure.StateRestored, "afterboot adopt", "afterboot clean")
			}
			if _, err := m.app().Rerun(m.t.Context(), "mkfs"); err == nil || !strings.Contains(err.Error(), "afterboot adopt") {
				m.t.Errorf("got %v, want a refusal of a rerun that the adoption would carry out", err)
			}
			_, err := m.app().Adopt(m.t.Context())
			m.must(err)
			m.settle()
			m.expectRan("z")
			m.expect(0)
		})
	})
	t.Run("and is not adopted in mid-run", func(t *testing.T) {
		test(t, func(m *vm) {
			restore(m)
			m.send(steps("a run=sleep_1m"))
			time.Sleep(time.Second)
			if _, err := m.app().Adopt(m.t.Context()); err == nil || !strings.Contains(err.Error(), "a run is under way") {
				m.t.Errorf("got %v, want a refusal for the run that is under way", err)
			}
			m.settle()
			_, err := m.app().Adopt(m.t.Context())
			m.must(err)
		})
	})
	t.Run("until it is cleaned", func(t *testing.T) {
		test(t, func(m *vm) {
			restore(m)
			m.must(m.app().Clean(m.t.Context()))
			m.update(settings(), "a", "mkfs", "z")
		})
	})
	t.Run("also after other settings", func(t *testing.T) {
		test(t, func(m *vm) {
			restore(m)
			m.update(steps("a"), "a")
			m.update(settings())
			m.expect(failure.StateRestored)
		})
	})
}
