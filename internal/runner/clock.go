package runner

import (
	"cmp"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/settings"
)

// This file has a pass's time: its deadline, what counts against that, and what does not.

// startDeadline calls expire when the request has had its time, which may be at once.
func (p *pass) startDeadline(expire func()) {
	left := time.Duration(p.settings.Deadline)
	if p.request.SuccessAfter == "" { // after that, each pass has a deadline of its own as far as that step
		left -= p.request.Spent
	}
	p.deadlineAt = time.Now().Add(left)
	if left <= 0 {
		expire()
	} else {
		p.deadline = time.AfterFunc(left, expire)
	}
}

func (p *pass) stopDeadline() {
	if p.deadline != nil && p.deadline.Stop() {
		p.deadline = nil
	}
}

// hasDeadline reports whether a deadline is to come, or has passed.
func (p *pass) hasDeadline() bool { return p.deadline != nil || p.life.commands.Err() != nil }

func (p *pass) overdue() *failure.Error {
	now := p.snapshot()
	return overdue(p.settings, now.Activity, now.Obstacle)
}

// overdue is the failure at the deadline: the obstacle that was being retried, if there was one.
func overdue(s *settings.Settings, activity string, obstacle *failure.Error) *failure.Error {
	deadline := time.Duration(s.Deadline)
	if obstacle != nil {
		return failure.New(obstacle.Code, obstacle.Advice, "at the deadline of %s, %s", deadline, obstacle)
	}
	return failure.New(failure.DeadlineExceeded, "Find out what took so long, or raise `deadline`; Azure itself waits 90 minutes.",
		"the deadline of %s passed while it was %s", deadline, activity)
}

// record saves the time spent so far, and some events.
func (p *pass) record(events ...lifecycle.Event) (lifecycle.Queue, error) {
	p.clock.Lock()
	defer p.clock.Unlock()
	now := time.Now()
	countsUntil := cmp.Or(p.clockStopped, now)
	passed := lifecycle.TimePassed{Now: now, Time: countsUntil.Sub(p.timeSaved)}
	q, err := p.state.Record(append([]lifecycle.Event{passed}, events...)...)
	if err == nil {
		p.timeSaved = countsUntil
	}
	return q, unrecorded(err)
}

// holdUp stops the clock while another list is the reason for a wait, or starts it again. Azure gets its answer in time all the same.
func (p *pass) holdUp(isHeldUp bool) error {
	switch {
	case isHeldUp == !p.clockStopped.IsZero():
		return nil
	case !isHeldUp:
		p.startClock()
		return nil
	case !p.wasHeldUp:
		if _, err := p.record(lifecycle.HeldUp{}); err != nil {
			return err
		}
		p.wasHeldUp = true
	}
	p.deadlinePaused = p.deadline != nil && p.deadline.Stop()
	p.clock.Lock()
	defer p.clock.Unlock()
	p.clockStopped = time.Now()
	return nil
}

// startClock does nothing if it is running.
func (p *pass) startClock() {
	p.clock.Lock()
	defer p.clock.Unlock()
	if p.clockStopped.IsZero() {
		return
	}
	stood := time.Since(p.clockStopped)
	p.clockStopped = time.Time{}
	p.clockStood += stood
	p.timeSaved = p.timeSaved.Add(stood)
	p.deadlineAt = p.deadlineAt.Add(stood)
	if p.deadlinePaused {
		p.deadline.Reset(time.Until(p.deadlineAt))
	}
}

// ownTime is the time of day, less all that the clock has stood in this pass. Limits on a wait go by it.
func (p *pass) ownTime() time.Time {
	p.clock.Lock()
	defer p.clock.Unlock()
	return cmp.Or(p.clockStopped, time.Now()).Add(-p.clockStood)
}
