package runner

import (
	"context"
	"math"
	"path/filepath"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/reserve"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/status"
)

// diskEvery is how often a disk that took no write is tried again.
const diskEvery = time.Second

// ReserveStatus sets room aside for the statuses in a folder, ahead of the first.
func ReserveStatus(folder string) error { return reserve.Fill(folder) }

// writeStatus draws on the reserve as far as the news is worth.
func writeStatus(path string, r report.Report) error {
	need := reserve.Routine
	if r.State.Final() {
		need = reserve.Vital
	} else if r.Obstacle != nil {
		need = reserve.Notable
	}
	return reserve.Write(filepath.Dir(path), need, func() error { return status.Write(path, r.Status()) })
}

// awaitDisk follows an error that ended the loop, and reports whether the work can go on. A full disk
// is waited for until the deadline, and beyond it for as long as leaving would lose a step's outcome or the status.
func (r *runner) awaitDisk(ctx context.Context, cause error) bool {
	if !reserve.Full(cause) && !r.store.Behind() {
		return false
	}
	defer r.store.CatchUp() //nolint:errcheck // the last chance, at a shutdown
	var received, since time.Time
	var limit time.Duration
	for first := true; first || retry.Sleep(ctx, diskEvery) == nil; first = false {
		s, err := r.situation()
		if err != nil || s.queue.latest() == nil {
			return false
		}
		if req := s.queue.latest(); !req.Received.Equal(received) { // each `enable` is owed a try of its own
			received, since, limit = req.Received, time.Now(), r.timeLeft(s)
		}
		waited := time.Since(since)
		late := !first && waited >= limit
		if !first && r.store.CatchUp() == nil && !late {
			if s.run.Spent += waited; r.store.SaveRun(s.run) == nil {
				return true
			}
		}
		if answered := r.tellOfDisk(failure.From(cause), late); late && answered && !r.store.Behind() {
			return false
		}
	}
	return false
}

// timeLeft is what the latest request has before its deadline.
func (r *runner) timeLeft(s situation) time.Duration {
	switch {
	case s.queue.Waiting != nil || r.current.opened == nil:
		return s.queue.latest().Deadline()
	case s.run.Reported:
		return math.MaxInt64
	case s.run.Active:
		return time.Duration(r.current.opened.Settings.Deadline) - s.run.Spent
	}
	return time.Duration(r.current.opened.Settings.Deadline)
}

// tellOfDisk puts the disk in the latest request's status: as an obstacle, or when it is late as the failure.
// It reports whether that request has had its answer, which it leaves alone.
func (r *runner) tellOfDisk(why *failure.Error, late bool) (answered bool) {
	change := func(r *report.Report) {
		r.Idle("waiting for the disk")
		if r.Obstacle = failure.New(why.Code, "Free space on that disk, or mend it, and the run goes on by itself.", "%s", why); late {
			r.Fail(why)
		}
	}
	_ = locked(r.machine, func() error { // whatever fails here is tried again
		q, err := r.queue()
		if answered = err != nil || q.latest() == nil || r.hasAnswer(*q.latest()); answered {
			return err
		}
		if q.Waiting == nil {
			return r.amend(&q, change)
		}
		change(&q.Waiting.Report)
		return q.tellWaiting()
	})
	return answered
}

// hasAnswer goes by the status file if there is one, since on a full disk the checkpoint may be behind it, or ahead.
func (d desk) hasAnswer(req request.Request) bool {
	if req.Agent == nil {
		r, err := d.report()
		return err != nil || r.Request == req.ID && r.State.Final()
	}
	s, err := status.Read(req.Agent.StatusFile)
	return err == nil && s.State != status.Transitioning
}
