//go:build integration

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

const crowd = 50

// enableAtOnce runs `enable` for each of the crowd, under the sequence number that it is given.
func enableAtOnce(v bed.VM, s bed.Settings, sequence func(i int) int) {
	install(v)
	for i := range crowd {
		writeSettings(v, sequence(i), s)
	}
	var calls sync.WaitGroup
	for i := range crowd {
		calls.Go(func() {
			if err := enable(v, sequence(i)); err != nil {
				v.T.Error(err)
			}
		})
	}
	calls.Wait()
}

// awaitOneRunner lets those that found the lock taken exit.
func awaitOneRunner(v bed.VM) {
	v.T.Helper()
	v.AwaitMarks("long")
	bed.Eventually(v.T, func() error {
		pids, err := v.Machine.Processes()
		var runners []int
		for _, pid := range pids {
			if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); strings.HasSuffix(string(line), "afterboot\x00run\x00") {
				runners = append(runners, pid)
			}
		}
		if len(runners) != 1 {
			return fmt.Errorf("the runners are %v", runners)
		}
		return err
	})
}

func TestFiftyEnablesAtOnceAreOneRequest(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	enableAtOnce(v, bed.Settings{Public: heldThenNext + "- {name: each, run: mark, when: everyUpdate}"}, func(int) int { return 0 })
	awaitOneRunner(v)
	v.Release()
	s := v.Finish()
	bed.WantSuccess(t, s)
	bed.WantSteps(t, s, "long: Succeeded", "next: Succeeded", "each: Succeeded")
	v.WantMarks("long", "next", "each")
	if log, _ := os.ReadFile(filepath.Join(v.Agent.LogDir(), "handler.log")); strings.Count(string(log), "handed to the runner") != crowd {
		t.Errorf("not every enable went well:\n%s", log)
	}
}

func TestFiftySequenceNumbersAtOnceEachGetATrueStatus(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	enableAtOnce(v, bed.Settings{Public: heldThenNext}, func(i int) int { return i })
	awaitOneRunner(v)
	v.Release()
	v.AwaitIdle(0)
	v.WantMarks("long", "next")

	// Numbers can restart, so the one that arrives last is the newest.
	var succeeded []int
	for sequence := range crowd {
		s, err := status.Read(v.Agent.Handler.StatusPath(sequence))
		if bed.Must(t, err); s.State == status.Success {
			succeeded = append(succeeded, sequence)
		} else {
			bed.WantFailure(t, s, failure.Superseded)
		}
	}
	if len(succeeded) != 1 {
		t.Errorf("the numbers %v succeeded, want one", succeeded)
	}
}
