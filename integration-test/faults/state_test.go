//go:build integration

package faults

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
)

// damages are what a disk or a tool can make of a file.
var damages = map[string]func([]byte) []byte{
	"emptied":   func([]byte) []byte { return nil },
	"truncated": func(whole []byte) []byte { return whole[:len(whole)/2] },
	"zeroed":    func(whole []byte) []byte { return make([]byte, len(whole)) },
}

func TestDamageToTheRecordsIsAnErrorAndNothingRuns(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	store.Put("steps.yaml", []byte("- {name: each, run: mark, when: everyUpdate}\n- {name: gate, wait: {}}\n- {name: enrol, run: mark, when: once}"))
	settings := bed.Settings{Public: store.Settings + "stepsFrom: " + store.URL + "steps.yaml"}
	v.Send(settings)
	v.Await(bed.StepsAre("each: Succeeded", "gate: Running", "enrol: Pending"))
	_, err := v.Afterboot("signal", "gate")
	bed.Must(t, err)
	bed.WantSuccess(t, v.Finish())
	records := []string{bed.HeaderFile, bed.JournalFile}
	for _, name := range records {
		whole, err := os.ReadFile(v.InCheckpoint(name))
		bed.Must(t, err)
		for how, damage := range damages {
			t.Log(name, how)
			bed.Must(t, os.WriteFile(v.InCheckpoint(name), damage(whole), 0o600))
			update := *v.Agent.Agent
			bed.Must(t, update.Configure(t.Context(), update.Settings))
			s, err := update.Status()
			bed.Must(t, err)
			bed.WantFailure(t, s, failure.StateUnreadable, v.InCheckpoint(name)+" is damaged", "Restore the file", "afterboot clean")
			bed.Must(t, os.Remove(v.Agent.Handler.StatusPath(update.Sequence)))
		}
		bed.Must(t, os.WriteFile(v.InCheckpoint(name), whole, 0o600))
	}
	v.AwaitIdle(0)
	v.WantMarks("each", "enrol")

	// Both ways out work as the message says.
	bed.WantSuccess(t, v.Deploy(settings))
	v.WantMarks("each", "enrol", "each")
	for _, name := range records {
		bed.Must(t, os.Truncate(v.InCheckpoint(name), 1))
	}
	if said, err := v.Afterboot("clean"); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: "steps: [{name: enrol, run: mark, when: once}]"}))
	v.WantMarks("each", "enrol", "each", "enrol")
}

func TestARunnerMendsAJournalThatIsDamagedWhileAStepRuns(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	v.Send(bed.Settings{Public: heldThenNext})
	awaitHeld(v)
	bed.Must(t, os.Truncate(v.InCheckpoint(bed.JournalFile), 9))
	v.Release()
	bed.WantSuccess(t, v.Finish())
	bed.WantSteps(t, v.Deploy(bed.Settings{Public: heldThenNext}), "long: Skipped (unchanged)", "next: Skipped (unchanged)")
	v.WantMarks("long", "next")
}

// Without the witness, the runner cannot tell that it knows all that the journal had.
func TestDamageThatARunnerCannotMendStillEndsInAStatus(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	v.Send(bed.Settings{Public: heldThenNext})
	awaitHeld(v)
	whole := bed.ReadText(t, v.InCheckpoint(bed.JournalFile))
	bed.Must(t, os.Remove(v.InCheckpoint(bed.WitnessFile)))
	bed.Must(t, os.Truncate(v.InCheckpoint(bed.JournalFile), 9))
	v.Release()
	bed.WantFailure(t, v.Finish(), failure.StateUnreadable, bed.JournalFile+" is damaged")
	v.WantMarks("long")

	bed.Must(t, os.WriteFile(v.InCheckpoint(bed.JournalFile), []byte(whole), 0o600))
	bed.Must(t, v.Agent.Enable(t.Context()))
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("long", "long", "next") // its outcome had nowhere to go
}

func TestDamageIsFoundAtABootWithNoAgent(t *testing.T) {
	t.Parallel()
	for _, name := range []string{bed.HeaderFile, bed.JournalFile} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			v.Send(bed.Settings{Public: heldThenNext})
			awaitHeld(v)
			bed.Must(t, v.Machine.PowerCut())
			bed.Must(t, os.Truncate(v.InCheckpoint(name), 0))
			v.Release()
			if said, err := v.Afterboot("run"); err == nil || !bed.ContainsAll(said, name+" is damaged", "afterboot clean") {
				t.Errorf("the runner ended with %v: %s", err, said)
			}
			bed.Must(t, v.Agent.Enable(t.Context())) // only the records knew where the status is
			bed.WantFailure(t, v.Await(sim.Final), failure.StateUnreadable, name)
			v.WantMarks("long")
		})
	}
}

var storedTime = regexp.MustCompile(`\d{4}-\d\d-\d\dT[0-9:.]+(Z|[+-]\d\d:\d\d)`)

// jumpClock does to a machine that is off what a jump of its clock would: it moves every time on its disk the other way.
func jumpClock(v bed.VM, years int) {
	bed.EditRecords(v.T, v.InCheckpoint(""), func(record []byte) []byte {
		return storedTime.ReplaceAllFunc(record, func(text []byte) []byte {
			stored, err := time.Parse(time.RFC3339Nano, string(text))
			bed.Must(v.T, err)
			return stored.AddDate(-years, 0, 0).AppendFormat(nil, time.RFC3339Nano)
		})
	})
	then := time.Now().AddDate(-years, 0, 0)
	for _, name := range bed.FilesUnder(v.T, v.Machine.Path("var/lib")) {
		_ = os.Chtimes(v.Machine.Path("var/lib", name), then, then) // not a link that leads nowhere
	}
}

func eachClockJump(t *testing.T, test func(t *testing.T, v bed.VM, years int)) {
	t.Parallel()
	for name, years := range map[string]int{"forwards": 5, "backwards": -5} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, bed.NewVM(t), years)
		})
	}
}

func setUptime(v bed.VM, seconds string) {
	bed.Must(v.T, os.WriteFile(v.Machine.Path("proc/uptime"), []byte(seconds+" 0\n"), 0o644))
}

func TestAClockThatJumpsRepeatsNothingAndKeepsTheCache(t *testing.T) {
	eachClockJump(t, func(t *testing.T, v bed.VM, years int) {
		store := bed.NewBlobStore(t, v.Machine.Metadata)
		store.Put("large", bed.Noise(2*bed.Mebibyte))
		settings := bed.Settings{Public: store.Settings + `steps:
- {name: done, files: [` + store.URL + `large], run: mark}
- {name: cut, files: [` + store.URL + `large], retries: 1, retryDelay: 100ms, run: 'mark try$AFTERBOOT_ATTEMPT; hold; [ $AFTERBOOT_ATTEMPT = 3 ]'}`}
		v.Send(settings)
		v.AwaitMarks("done", "try1")
		bed.Must(t, v.Machine.PowerCut())
		jumpClock(v, years)
		setUptime(v, "20")
		v.Release()
		bed.Must(t, v.Agent.Enable(t.Context()))
		s := v.Finish()
		bed.WantSuccess(t, s)
		for _, step := range s.Substatus {
			took, _, _ := strings.Cut(strings.TrimPrefix(step.Message, "Succeeded in "), " ")
			if d, err := time.ParseDuration(took); err != nil || d < 0 || d > time.Minute {
				t.Errorf("%s: %s", step.Name, step.Message)
			}
		}

		jumpClock(v, years)
		bed.WantSteps(t, v.Deploy(settings), "done: Skipped (unchanged)", "cut: Skipped (unchanged)")
		v.WantMarks("done", "try1", "try2", "try3")
		downloads := slices.DeleteFunc(store.Requests(), func(r sim.BlobRequest) bool { return r.Status == 304 })
		if len(downloads) != 1 {
			t.Errorf("the file was downloaded %d times", len(downloads))
		}
	})
}

func TestTheDeadlineCountsABootWhicheverWayTheClockJumped(t *testing.T) {
	eachClockJump(t, func(t *testing.T, v bed.VM, years int) {
		v.Send(bed.Settings{Public: heldThenNext + "deadline: 5m"})
		awaitHeld(v)
		bed.Must(t, v.Machine.PowerCut())
		jumpClock(v, years)
		setUptime(v, "301")
		v.Release()
		bed.Must(t, v.Agent.Enable(t.Context()))
		bed.WantFailure(t, v.Finish(), failure.DeadlineExceeded, "5m")
		v.WantMarks("long")
	})
}

func TestAWaitsTimeoutEndsItWhicheverWayTheClockJumped(t *testing.T) {
	eachClockJump(t, func(t *testing.T, v bed.VM, years int) {
		v.Send(bed.Settings{Public: "steps: [{name: gate, wait: {}, timeout: 3s}]"})
		bed.Eventually(t, func() error {
			if !v.HasRecord(bed.WaitRecord("gate")) {
				return errors.New("the wait has not begun")
			}
			return nil
		})
		bed.Must(t, v.Machine.PowerCut())
		jumpClock(v, years)
		bed.Must(t, v.Agent.Enable(t.Context()))
		bed.WantFailure(t, v.Finish(), failure.TimedOut, "3s")
	})
}
