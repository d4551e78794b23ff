//go:build integration && slow

package power

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/status"
)

// lastInterruption is the count on disk at which a step has one start left, so that its boot is spared.
const lastInterruption = 4

// exitUnfinished is the exit code of the runner and of `afterboot status` while there is work left.
const exitUnfinished = "3"

const mostHangs = 4

// ending is how a boot ended.
type ending int

const (
	rebooted ending = iota
	cutShort
	// finished is a cut too, made as soon as `afterboot status` has a result.
	finished
)

// chore is a command of the guest agent or of a person. It is sent in each boot until it is known to have returned, and then never again.
type chore struct {
	name, command string
	after         string // a step that must have ended first
	sent, done    bool
}

// run takes one sequence number to its final status through power cuts.
type run struct {
	t        *testing.T
	disk     disk
	schedule schedule
	tally    *tally
	promise  *promise
	chores   []*chore
	history  []string
	hangs    int // of the latest boots, in a row
}

func (r *run) complete() {
	handler := fmt.Sprintf("cd %s && ConfigSequenceNumber=%d bin/afterboot ", handlerDir, r.promise.sequence)
	r.chores = []*chore{
		{name: "install", command: handler + "install", done: r.promise.sequence > 0},
		{name: "enable", command: handler + "enable"},
	}
	for _, s := range r.promise.steps {
		if s.Wait != nil {
			answer := &chore{name: s.Name, command: "afterboot signal " + s.Name, after: s.answerAfter}
			if answer.after != "" {
				answer.command = "sleep 1; " + answer.command // so that a cut can find the step waiting
			}
			r.chores = append(r.chores, answer)
		}
	}
	for {
		end := r.boot()
		found := r.disk.inspect(checkpointDir, dataDir, statusDir)
		reported, err := r.promise.audit(found, end != rebooted)
		r.must(err)
		switch end {
		case rebooted:
			r.tally.reboots++
		case cutShort:
			r.t.Logf("sequence %d: %s", r.promise.sequence, r.tally.count(r.promise, reported, found))
		case finished:
			if reported.State != status.Success {
				r.must(fmt.Errorf("the runner has finished, but the status on disk is %s: %s", reported.State, reported.Message))
			}
			r.tally.runs++
			return
		}
	}
}

// boot runs the guest until it reboots, finishes, or meets this boot's cut.
func (r *run) boot() ending {
	spared := slices.ContainsFunc(r.promise.steps, func(s *progress) bool {
		return !s.recordedDone() && s.record.interruptions >= lastInterruption
	})
	for _, c := range r.chores {
		c.sent = false
	}
	r.history = append(r.history, "-- power on")
	b := powerOn(r.t, r.disk)
	cut := func(as ending) ending {
		for _, e := range b.cut() {
			r.hear(e)
		}
		if b.qemu.ProcessState.Exited() { // before the signal came
			r.must(r.explainReboot(b))
			return rebooted
		}
		r.tally.kills++
		r.history = append(r.history, "-- power cut")
		return as
	}
	var due <-chan time.Time
	var up, idle bool
	// Now and then the emulated kernel hangs before it has started systemd, on a disk that
	// boots at the next try. If the disk were the cause, it would hang every time.
	silent := time.After(patience / 4)
	for {
		select {
		case <-silent:
			if r.hangs++; r.hangs > mostHangs {
				r.must(errors.New("the guest does not boot"))
			}
			r.t.Log("the guest said nothing, and is switched off and on again")
			b.cut()
			return r.boot()
		case <-due:
			return cut(cutShort)
		case <-time.After(patience):
			b.cut()
			r.must(fmt.Errorf("the run is stuck: nothing has happened for %v", patience))
		case e, on := <-b.events:
			if !on {
				r.must(r.explainReboot(b))
				return rebooted
			}
			r.hear(e)
			silent, r.hangs = nil, 0
			if delay, aimed := r.schedule.cutAfter(e, r.promise.boot); aimed && due == nil && !spared {
				due = time.After(delay)
			}
			switch {
			case e.kind == eventStatus && e.subject != exitUnfinished && r.promise.enabled:
				return cut(finished)
			case e.kind == eventUp:
				up = true
			case e.kind == eventExit:
				idle = e.subject != exitUnfinished
			}
			if up && idle {
				idle = false
				b.send("afterboot status; say " + eventStatus + " $?")
			}
			if up {
				r.sendChores(b)
			}
		}
	}
}

func (r *run) hear(e event) {
	r.history = append(r.history, e.String())
	r.must(r.promise.hear(e))
	for _, c := range r.chores {
		c.done = c.done || e.kind == eventDid && e.subject == c.name
	}
}

func (r *run) sendChores(b *boot) {
	for _, c := range r.chores {
		if !c.done && !c.sent && (c.after == "" || r.promise.steps[r.promise.index(c.after)].ended) {
			c.sent = true
			b.send(fmt.Sprintf("say %s %s; %s; say %s %[2]s $?", eventAsked, c.name, c.command, eventDid))
		}
	}
}

// explainReboot returns an error unless a step has asked for the end of this boot.
func (r *run) explainReboot(b *boot) error {
	asked := slices.ContainsFunc(r.promise.steps, func(s *progress) bool {
		return s.startedIn == r.promise.boot && s.attempt > 0 && (s.Reboot != "" && s.ended || s.mayRepeat)
	})
	if !asked || !b.qemu.ProcessState.Success() {
		return fmt.Errorf("the guest went down unasked: QEMU ended with %v", b.qemu.ProcessState)
	}
	return nil
}

func (r *run) must(err error) {
	r.t.Helper()
	if err == nil {
		return
	}
	screen, _ := os.ReadFile(r.disk.console())
	r.t.Logf("events:\n%s\nconsole:\n%s", strings.Join(r.history, "\n"), screen[max(0, len(screen)-4000):])
	r.t.Fatalf("after %d cuts: %v", r.tally.kills, err)
}
