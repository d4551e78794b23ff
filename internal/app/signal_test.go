package app_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/step/wait"
)

func TestAnAnswerThatMayBeForSomethingElseIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		before func(*vm)
		waitID string
	}{
		"settings are changing": {before: func(m *vm) { m.send(steps("w wait={} revision=2")) }},
		"another wait's id":     {before: func(*vm) { time.Sleep(4 * time.Second) }, waitID: "other"},
		"its time is up": {before: func(m *vm) {
			time.Sleep(4 * time.Second)
			m.must(m.app().Pause(m.t.Context()))
			time.Sleep(time.Minute)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(steps("a run=sleep_3s", "w wait={} timeout=10s"))
				time.Sleep(time.Second)
				c.before(m)
				if _, err := m.app().Signal(m.t.Context(), "w", c.waitID, wait.Answer{Result: wait.Success}); err == nil {
					t.Error("it was taken")
				}
			})
		})
	}
}

func TestAnAnswerThatIsTakenEndsTheStep(t *testing.T) {
	rerun := func(m *vm) {
		m.rerun("a")
	}
	for name, c := range map[string]struct {
		keys   string
		before func(*vm)
		heard  plan.Hearing
	}{
		"every boot, after one":     {"when=everyBoot", func(m *vm) { m.restart(0); time.Sleep(time.Second) }, plan.HeardNow},
		"what it follows ran again": {"rerunAfter=a", func(m *vm) { rerun(m); time.Sleep(5 * time.Second) }, plan.HeardNow},
		"what it follows is running": {"rerunAfter=a", func(m *vm) {
			m.signal(wait.Success, plan.HeardNow)
			m.settle()
			rerun(m)
		}, plan.HeardEarly},
		"after a rejection, repeated": {"retries=1 retryDelay=5s", func(m *vm) {
			m.signal(wait.Failure, plan.HeardNow)
			time.Sleep(time.Second)
			m.signal(wait.Failure, plan.HeardLate)
		}, plan.HeardEarly},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(steps("a run=sleep_2s", "w wait={} "+c.keys))
				time.Sleep(3 * time.Second)
				c.before(m)
				m.signal(wait.Success, c.heard)
				time.Sleep(10 * time.Second)
				m.expect(0)
			})
		})
	}
}

func TestASignalsMessageIsStoredWithoutSecrets(t *testing.T) {
	test(t, func(m *vm) {
		m.apply(steps("w wait={}"), `{"secrets":{"T":"hunter2"}}`)
		_, err := m.app().Signal(m.t.Context(), "w", "", wait.Answer{Result: wait.Failure, Message: "refused hunter2"})
		m.must(err)
		if page, _ := os.ReadFile(m.Path("state/checkpoint/journal")); !strings.Contains(string(page), "refused [redacted]") {
			t.Errorf("stored %s", page)
		}
	})
}

func TestASignalForAWaitThatIsAboutToStartOverIsKeptForTheNewOne(t *testing.T) {
	for name, event := range map[string]func(*vm){"boot": func(m *vm) { m.restart(0) }, "rerun": func(m *vm) { m.rerun("a") }} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(steps("a when=everyBoot run=sleep_5s", "w wait={} rerunAfter=a timeout=1m"))
				time.Sleep(7 * time.Second)
				event(m)
				time.Sleep(2 * time.Second)
				m.signal(wait.Success, plan.HeardEarly)
				m.settle()
				m.expect(0)
			})
		})
	}
}

func TestASignalForARerunThatIsQueuedIsKept(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("x when=everyBoot run=sleep_5s", "w wait={} timeout=20s"))
		time.Sleep(time.Second)
		m.signal(wait.Success, plan.HeardEarly)
		m.settle()
		m.restart(0)
		time.Sleep(time.Second)
		m.rerun("w")
		m.signal(wait.Success, plan.HeardEarly)
		m.settle()
		m.expect(0)
	})
}

func TestASignalForAFailedWaitThatALaterBootLeavesAloneIsRefused(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a when=everyBoot run=sleep_5s", "w wait={} when=everyBoot timeout=5s"), "a")
		m.restart(0)
		time.Sleep(time.Second)
		if heard, err := m.app().Signal(m.t.Context(), "w", "", wait.Answer{Result: wait.Success}); err == nil {
			t.Errorf("it was heard as %d, and would answer a later rerun", heard)
		}
	})
}

func TestASignalReachesAWaitThatGoesOnOnceTheStepBeforeItIsChecked(t *testing.T) {
	for _, byID := range []bool{false, true} {
		t.Run(fmt.Sprint("by id ", byID), func(t *testing.T) {
			test(t, func(m *vm) {
				m.put("/run/ready", true)
				m.send(with(`"deadline":"2m"`, "a when=everyBoot waitFor=/run/ready run=touch_x check=test_x", "w wait={} rerunAfter=a"))
				time.Sleep(time.Second)
				m.put("/run/ready", false)
				m.restart(0)
				time.Sleep(time.Second)
				var id string
				if byID {
					var err error
					id, _, err = wait.BookIn(m.store()).Latest("w")
					m.must(err)
				}
				_, err := m.app().Signal(m.t.Context(), "w", id, wait.Answer{Result: wait.Success})
				m.must(err)
				m.put("/run/ready", true)
				m.settle()
				m.expect(0)
			})
		})
	}
}
