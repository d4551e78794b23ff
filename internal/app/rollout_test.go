package app_test

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/job"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/turn"
	"github.com/afterboot/afterboot/status"
)

const rollout = `"rollout":{"configMap":"afterboot/pool"}`

// turns is the store of the turns, in memory. The real ones are tested in integration-test/turns.
type turns struct {
	mu      sync.Mutex
	holders turn.Holders
	version int
	// isForeign makes it hold something else.
	isForeign bool
	// others has further stores, by the names of their ConfigMaps.
	others map[string]*turns
}

type turnsDocument struct {
	Format  int          `json:"afterbootTurns"`
	Holders turn.Holders `json:"holders"`
}

func (s *turns) connect(_ *job.Job, a turn.Address) turn.Store {
	return cmp.Or(s.others[a.ConfigMap], s)
}

func (*turns) Name(context.Context) string { return "this-vm" }
func (*turns) String() string              { return "the test's" }
func (*turns) Close()                      {}

func (s *turns) Read(context.Context) (turn.Version, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, h := range s.holders {
		if h.Name == "busy-vm" { // it renews its turn for as long as it has one
			s.holders[i].Heard = time.Now()
		}
	}
	content, err := json.Marshal(turnsDocument{Format: 1, Holders: s.holders})
	if s.isForeign {
		content = []byte("a shopping list")
	}
	return turn.Version{Content: content, Tag: strconv.Itoa(s.version), Date: time.Now()}, err
}

func (s *turns) Replace(_ context.Context, tag string, content []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if tag != strconv.Itoa(s.version) {
		return turn.ErrConflict
	}
	var written turnsDocument
	err := json.Unmarshal(content, &written)
	s.holders = written.Holders
	s.version++
	return err
}

func (s *turns) edit(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.version++
}

// occupy gives the only turn to another machine, and vacate empties the store.
func (s *turns) occupy() {
	s.edit(func() {
		s.holders = append(s.holders, turn.Holder{ID: "vm-2", Name: "busy-vm", Change: turn.Change{Steps: "other"}, Since: time.Now()})
	})
}

func (s *turns) vacate() { s.edit(func() { s.holders = nil }) }

// giveAway makes this machine's entry another's, as if that had been the first to get the same settings.
func (s *turns) giveAway() {
	s.edit(func() {
		s.holders[0].ID = "vm-2"
		s.holders[0].Name = "other-vm"
	})
}

// expectHolders checks the store, as in "this-vm live".
func (m *vm) expectHolders(want string) {
	m.t.Helper()
	var got []string
	m.turns.mu.Lock()
	defer m.turns.mu.Unlock()
	for _, h := range m.turns.holders {
		got = append(got, h.Name+" "+string(h.State(time.Now())))
	}
	if strings.Join(got, ", ") != want {
		m.t.Fatalf("the holders are %q, want %q", got, want)
	}
}

// serve makes a plain VM one that is in service.
func (m *vm) serve(list ...string) {
	m.t.Helper()
	m.send(with(rollout, list...))
	m.settle()
	m.expect(0)
	m.set(func() { m.ran = nil })
}

// park sends settings that have to wait, and lets Azure's limit pass.
func (m *vm) park(public string) {
	m.t.Helper()
	m.send(public)
	time.Sleep(90 * time.Minute)
	m.expectRan()
}

func TestOnlyAnUpdateThatRunsAStepOnAServingMachineTakesATurn(t *testing.T) {
	test(t, func(m *vm) {
		m.turns.occupy()
		m.update(with(rollout, "a", "b when=everyBoot"), "a", "b")
		m.expect(0)
		m.park(with(rollout, "a verify=test_nothing", "b when=everyBoot"))
		m.expect(failure.TurnPending) // its verify fails, so it is to run again
		m.put("nothing", true)
		m.update(with(rollout, "a verify=test_nothing", "b when=everyBoot"))
		m.expect(0)
		m.boot("b")
		m.expect(0)
	})
}

func TestAVMThatWasProvisionedAnHourAgoTakesATurnForItsFirstSettings(t *testing.T) {
	for age, ran := range map[time.Duration][]string{59 * time.Minute: {"a", "boot", "b"}, 61 * time.Minute: nil} {
		t.Run(age.String(), func(t *testing.T) {
			test(t, func(m *vm) {
				m.provisioned = time.Now().Add(-age)
				m.turns.occupy()
				m.send(with(rollout, "a run=sleep_20m reboot=after", "b"))
				time.Sleep(30 * time.Minute)
				m.expectRan(ran...)
			})
		})
	}
}

func TestATurnSpansRebootsAndCrashesAndEndsWithSuccess(t *testing.T) {
	test(t, func(m *vm) {
		m.serve("a")
		m.send(with(rollout, "a revision=2 reboot=after", "b run=sleep_40m"))
		time.Sleep(time.Minute)
		m.crash()
		time.Sleep(30 * time.Minute)
		m.expectHolders("this-vm live")
		m.settle()
		m.expectRan("a", "boot", "b", "b")
		m.expect(0)
		m.expectHolders("")
	})
}

func TestWaitingForATurnDoesNotCountAgainstTheDeadline(t *testing.T) {
	test(t, func(m *vm) {
		m.serve("a")
		m.turns.occupy()
		m.send(with(rollout+`,"deadline":"5m"`, "a run=sleep_4m"))
		time.Sleep(time.Hour)
		m.expectState(status.Transitioning, 0, "waiting for this machine's turn", "TurnPending", "busy-vm")
		m.expectRan()
		m.turns.vacate()
		time.Sleep(6 * time.Minute)
		m.expectRan("a")
		m.expect(0)
	})
}

func TestAzureHasItsAnswerInTimeAndTheStatusFollowsALateTurn(t *testing.T) {
	test(t, func(m *vm) {
		m.serve("a")
		m.turns.occupy()
		m.send(with(rollout, "a run=sleep_10m reboot=after"))
		time.Sleep(30 * time.Minute)
		m.restart(20 * time.Minute) // Azure's clock runs while the machine is off
		m.enable()
		time.Sleep(34 * time.Minute)
		m.expectState(status.Transitioning, 0)
		time.Sleep(time.Minute)
		m.expect(failure.TurnPending, "The run goes on", "busy-vm")
		if r, err := m.app().Observe(); err != nil || r.State != report.Running || r.Overdue != failure.TurnPending {
			m.t.Errorf("`afterboot status` has %+v, %v", r, err)
		}

		time.Sleep(time.Hour)
		m.turns.vacate()
		time.Sleep(5 * time.Minute)
		m.expect(failure.TurnPending, `Step "a" (1 of 1): running`)
		m.settle()
		m.expectRan("boot", "a", "boot")
		m.expect(0)
		m.expectHolders("")
	})
}

func TestATurnThatComesTooLateToFinishStillLeavesAzureAnAnswer(t *testing.T) {
	test(t, func(m *vm) {
		m.serve("a")
		m.turns.occupy()
		m.send(with(rollout, "a run=sleep_30m"))
		time.Sleep(80 * time.Minute)
		m.turns.vacate()
		time.Sleep(6 * time.Minute)
		m.expect(failure.TurnPending, "running")
		m.settle()
		m.expect(0)
	})
}

func TestAFailedChangeStopsAndItsFixGoesThrough(t *testing.T) {
	test(t, func(m *vm) {
		m.serve("a")
		m.update(with(rollout, "a run=exit_1"), "a")
		m.expect(failure.CommandFailed)
		m.expectHolders("this-vm failed")

		m.turns.giveAway()
		m.park(with(rollout, "a run=exit_1"))
		m.expect(failure.TurnPending, "this change has stopped", "other-vm failed")
		m.send(with(rollout, "a run=exit_0"))
		time.Sleep(50 * time.Second)
		m.expectState(status.Transitioning, 0, "other-vm failed at another change, and has a minute to go first")
		time.Sleep(time.Minute)
		m.expectRan("a")
		m.expect(0)
		m.expectHolders("other-vm failed")
		if s := m.status(m.sequence - 1); s.Code != int(failure.Superseded) {
			m.t.Errorf("the request that waited has ended as %+v", s)
		}
	})
}

func TestARollbackOnTheFailedMachineLeavesTheBadChangeStopped(t *testing.T) {
	test(t, func(m *vm) {
		m.serve("a")
		m.update(with(rollout, "a", "bad run=exit_1"), "bad")
		m.update(with(rollout, "a"))
		m.expect(0)
		m.expectHolders("this-vm past")
		m.turns.giveAway()
		m.park(with(rollout, "a", "bad run=exit_1"))
		m.expect(failure.TurnPending, "this change has stopped", "other-vm stopped at this change")
	})
}

func TestASuccessAtTheSameChangeThatNeedsNoTurnLetsItGoOn(t *testing.T) {
	test(t, func(m *vm) {
		m.serve("a")
		m.update(with(rollout, "a", "b when=everyBoot run=test_disk check=test_disk"))
		m.expectHolders("this-vm failed")
		m.put("disk", true)
		m.update(with(rollout, "a", "b when=everyBoot run=test_disk check=test_disk"))
		m.expect(0)
		m.expectHolders("")
	})
}

func TestAServingVMThatIsToJoinTakesATurnUnlessTheStoreIsInTheCluster(t *testing.T) {
	for store, ran := range map[string][]string{rollout: {"a"}, `"rollout":{"blob":"https://acct.blob.core.windows.net/turns/pool"}`: nil} {
		t.Run(store, func(t *testing.T) {
			test(t, func(m *vm) {
				m.serve("a")
				m.set(func() { m.cluster.unregistered = true })
				m.turns.occupy()
				m.send(with(cordon+","+store, "a revision=2"))
				time.Sleep(10 * time.Minute)
				m.expectRan(ran...)
			})
		})
	}
}

func TestSecretsAndSignaturesDoNotTellChangesApart(t *testing.T) {
	settings := func(sas, password string) (public, protected string) {
		return `{` + rollout + `}`, `{"secrets":{"TOKEN":"` + password + `"},"steps":[{"name":"a","secrets":["TOKEN"],
			"env":{"URL":"https://example.com/a?se=` + sas + `&sig=` + sas + `","DB_PASSWORD":"` + password + `"},
			"run":"exit 1; login --password ` + password + `"}]}`
	}
	test(t, func(m *vm) {
		m.serve("a")
		m.apply(settings("2030", "first-Pa55word"))
		m.settle()
		m.expectRan("a")
		m.turns.giveAway()
		m.apply(settings("2031", "second-Pa55word"))
		time.Sleep(10 * time.Minute)
		m.expectRan()
		public, protected := settings("2031", "second-Pa55word")
		m.apply(public, strings.Replace(protected, "exit 1", "exit 0", 1))
		time.Sleep(10 * time.Minute)
		m.expectRan("a")
	})
}

func TestARollbackOfAWaitingUpdateNeedsNoTurn(t *testing.T) {
	test(t, func(m *vm) {
		m.serve("a")
		m.turns.occupy()
		m.park(with(rollout, "a revision=2"))
		m.update(with(rollout, "a"))
		m.expect(0, "0 ran, 1 skipped")
	})
}

func TestAWaitingUpdateIsPausedAndGoesOn(t *testing.T) {
	test(t, func(m *vm) {
		m.serve("a")
		m.turns.occupy()
		m.send(with(rollout, "a revision=2"))
		time.Sleep(time.Minute)
		m.must(m.app().Pause(m.t.Context()))
		m.turns.vacate()
		time.Sleep(10 * time.Minute)
		m.expectState(status.Transitioning, 0, "Paused")
		m.expectRan()
		m.enable()
		m.settle()
		m.expectRan("a")
		m.expect(0)
	})
}

func TestAStoreOfNoUseGivesNoTurnAndDelaysNoResult(t *testing.T) {
	test(t, func(m *vm) {
		spoil := func(isForeign bool) { m.turns.edit(func() { m.turns.isForeign = isForeign }) }
		m.serve("a")
		spoil(true)
		m.park(with(rollout, "a run=sleep_5m"))
		m.expect(failure.TurnsUnavailable, "holds something else")
		spoil(false)
		time.Sleep(2 * time.Minute)
		spoil(true)
		time.Sleep(10 * time.Minute)
		m.expectRan("a")
		m.expect(0, "has not heard of this result yet")

		m.restart(0)
		spoil(false)
		m.settle()
		m.expectHolders("")
		if s := m.status(m.sequence); strings.Contains(s.Message, "Warning") {
			m.t.Errorf("the status still warns: %s", s.Message)
		}
	})
}
