package runner

import (
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/request"
)

// inbox watches the request that waits its turn. Only settings that
// open and are valid are let through, so no others can disturb a run.
type inbox struct {
	desk
	mu   sync.Mutex
	next opening
}

// calls reports whether the current pass should end at its next boundary.
func (in *inbox) calls() (bool, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	q, err := in.queueInForce()
	if err != nil {
		return false, err
	}
	ready, err := in.examine(&q)
	return ready || q.Paused || q.asksAgain() || in.machine.Replaced(), err
}

// ready reports whether a request is ready to take over.
func (in *inbox) ready() (bool, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	q, err := in.queue()
	if err != nil {
		return false, err
	}
	return in.examine(&q)
}

// examine reports whether a request is ready to take over, and refuses one that never will be.
func (in *inbox) examine(q *queue) (ready bool, err error) {
	if q.Waiting == nil || q.Paused {
		return false, nil
	}
	news, why, lasting := in.next.try(q.Waiting.Request, 0, func(req request.Request) (*request.Opened, error) {
		return openNew(in.machine, req)
	})
	if why == nil {
		if news && q.Waiting.Digest == "" && q.Waiting.Request.Agent != nil { // its certificate came late
			if seen, err := in.recognizeWaiting(); seen || err != nil {
				return false, err
			}
		}
		if q.lagsBehind() && time.Since(in.next.since) < agentLag {
			return false, nil
		}
		if q.Current == nil || time.Since(in.next.since) < time.Duration(in.next.opened.Settings.Deadline) {
			return true, nil
		}
		news, lasting, why = true, true, failure.New(failure.DeadlineExceeded,
			"See `afterboot status` for that command, end it if it hangs, and update the extension.",
			"a command of the earlier settings was still running at the deadline")
	}
	if !news {
		return false, nil
	}
	return false, in.update(func(q *queue) error {
		switch {
		case q.Waiting == nil || !in.next.concerns(q.Waiting.Request):
			return nil
		case lasting:
			return q.refuseWaiting(why)
		}
		q.Waiting.Report.Obstacle = why
		return q.tellWaiting()
	})
}

// recognizeWaiting does what Submit could not without the settings, so that a request which only repeats the one in force disturbs no step.
func (in *inbox) recognizeWaiting() (seen bool, err error) {
	err = in.changeWaiting(func(q *queue) error {
		seen, err = in.recognize(q, new(q.Waiting.Request), in.store.Key().Sum(in.next.opened.Content))
		return err
	})
	return seen, err
}

// admit puts the waiting request in force if it is ready, and then hands its settings to current.
func (in *inbox) admit(current *opening) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	s, err := in.situation()
	if err != nil {
		return err
	}
	if ready, err := in.examine(&s.queue); !ready || err != nil {
		return err
	}
	return in.changeWaiting(func(q *queue) error { return in.takeOver(q, in.next, s.boot, current) })
}

// changeWaiting calls change if the request that has been opened is still the one that waits.
func (in *inbox) changeWaiting(change func(*queue) error) error {
	return in.update(func(q *queue) error {
		if q.Waiting == nil || !in.next.concerns(q.Waiting.Request) {
			return nil
		}
		if !in.next.opened.Settings.IsCustomScript() {
			q.Waiting.Request.Env = q.Waiting.Request.Env.Essential()
		}
		return change(q)
	})
}
