package app_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/store"
)

func TestAnUndoComesInsideTheUpdatesTurn(t *testing.T) {
	test(t, func(m *vm) {
		m.serve("a", "enrol undo=sleep_10m")
		m.turns.occupy()
		m.park(with(rollout, "a"))
		m.turns.vacate()
		time.Sleep(8 * time.Minute)
		m.expectRan("enrol")
		m.expectHolders("this-vm live")
		m.settle()
		m.expect(0)
		m.expectHolders("")
	})
}

func TestTheAgentsRemovalEndsInTimeThoughAnUndoHangs(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("first undo=true", "hangs undo=sleep_1h"), "first", "hangs")
		began := time.Now()
		err := m.app().Remove(m.t.Context())
		if took := time.Since(began); took < lifecycle.LastChanceLimit || took > 4*time.Minute || m.app().Place.Exists() {
			m.t.Errorf("the removal took %s, or has left the state", took)
		}
		if err == nil || !strings.Contains(err.Error(), `steps "first" and "hangs"`) {
			m.t.Errorf("the removal gave %v", err)
		}
	})
}

func TestAnUndosSecretsThatWereInMemoryEndWithTheBoot(t *testing.T) {
	apply := func(m *vm, public, protected string) {
		files := &request.Files{Public: m.Path("public.json"), Protected: m.Path("protected.json")}
		m.writeSettings(files.Public, public)
		m.writeSettings(files.Protected, protected)
		_, err := m.app().Submit(m.t.Context(), request.Request{Files: files})
		m.must(err)
		m.settle()
	}
	const secret = `{"secrets":{"KEY":"only-in-memory"}}`
	enrol := func(m *vm) {
		apply(m, steps("enrol secrets=KEY undo=true"), secret)
		m.expectRan("enrol")
	}
	t.Run("a boot that has them renews them", func(t *testing.T) {
		test(t, func(m *vm) {
			enrol(m)
			m.boot()
			apply(m, steps("a"), "{}")
			m.expectRan("enrol", "a")
		})
	})
	t.Run("after any other they must come again", func(t *testing.T) {
		test(t, func(m *vm) {
			enrol(m)
			m.must(os.Remove(m.Path("protected.json")))
			m.boot()
			apply(m, steps("a"), "{}")
			if r, _ := m.app().Observe(); r.Failure == nil || r.Failure.Code != failure.SecretsGone {
				m.t.Fatalf("the update has ended with %v", r.Failure)
			}
			apply(m, steps("a"), secret)
			m.expectRan("enrol", "a")
		})
	})
}

func TestAnUndoTakesBackWhatTheScriptDidWithTheVariablesThatItHad(t *testing.T) {
	enrol := func(keys string) string {
		return `{"steps":[{"name":"enrol","env":{"V":"{{ os.version }}"},` + keys + `}]}`
	}
	const join, leave = `"run":"true"`, `,"undo":"say left $V"`
	for name, c := range map[string]struct {
		first, second string
		want          []string
	}{
		"it has run again":          {join + leave, join + leave, []string{"enrol", "left 24.04"}},
		"it runs only once":         {join + leave + `,"when":"once"`, join + leave + `,"when":"once"`, []string{"enrol", "left 22.04"}},
		"its next version failed":   {join + leave, `"run":"exit 1"` + leave, []string{"enrol", "left 22.04"}},
		"its check kept it":         {join + leave, join + leave + `,"check":"test there"`, []string{"enrol", "left 22.04"}},
		"its proof failed":          {join + leave, join + leave + `,"verify":"test absent"`, []string{"enrol", "left 24.04"}},
		"its undo was mended since": {join + `,"undo":"exit 1"`, join + leave + `,"if":{"os.version":"22*"}`, []string{"enrol", "left 22.04"}},
		"it never had to run":       {join + leave + `,"check":"test there"`, join + leave + `,"check":"test there"`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.put("there", true)
				for _, update := range [][2]string{{"22.04", c.first}, {"24.04", c.second}} {
					m.setVersion(update[0])
					m.send(enrol(update[1]))
					m.settle()
				}
				m.set(func() { m.ran = nil })
				m.update(steps("a"), append(c.want, "a")...)
				m.expect(0)
			})
		})
	}
}

func TestTheAgentsRemovalDoesNotWaitOutAnotherListsCommand(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("enrol undo=say_left"), "enrol")
		m.applyTo("other", steps("long run=sleep_10m"))
		m.expectRan("long")
		m.must(m.app().Remove(m.t.Context()))
		m.expectRan("enrol", "left")
	})
}

func TestARemovalEndsIfTheRunnerCannotUndo(t *testing.T) {
	test(t, func(m *vm) {
		m.apply(steps("enrol undo=true"), "{}")
		m.settle()
		m.must(store.Save(m.store(), "hold", "damaged"))
		if err := m.app().Uninstall(m.t.Context()); !failure.Has(err, failure.StateUnreadable) {
			m.t.Errorf("the removal gave %v", err)
		}
	})
}

func TestATerminationRunsTheStepsThatAParkedUpdateHasYetToReplace(t *testing.T) {
	for name, update := range map[string][]string{"dropped": {"b"}, "changed": {"b", "leave when=onTerminate run=say_new"}} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.serve("a", "leave when=onTerminate run=say_old")
				m.turns.occupy()
				m.park(with(rollout, update...))
				if !m.has("poller") {
					m.t.Fatal("the poller has gone")
				}
				m.tell(lifecycle.TerminationNoticed{Event: "event", Boot: "boot-0"})
				m.expectRan("leave", "old")

				m.turns.vacate()
				m.tell(lifecycle.TerminationOver{})
				m.settle()
				m.expectRan("b")
				if m.has("poller") != (name == "changed") {
					m.t.Errorf("whether the poller runs is %t", m.has("poller"))
				}
			})
		})
	}
}

func TestATerminationRunsNothingOnAVMThatHasStoppedAtAnothersState(t *testing.T) {
	test(t, func(m *vm) {
		public := func() string { return steps("enrol when=once", "leave when=onTerminate") }
		m.update(public(), "enrol")
		m.put("backup", true)
		m.set(func() { m.id = "vm-2" })
		m.update(public())
		m.expect(failure.StateRestored)
		m.tell(lifecycle.TerminationNoticed{Event: "event", Boot: "boot-0"})
		m.expectRan()
	})
}

// tell records an event as the poller does, and gives the runner a minute.
func (m *vm) tell(event lifecycle.Event) {
	s, err := store.Open(m.app().Place, get(m, func() string { return m.id }))
	m.must(err)
	m.must(s.Locked(func() error { _, _, err := s.Apply(nil, event); return err }))
	m.must(m.StartRunner())
	time.Sleep(time.Minute)
}
