package runner

import (
	"context"
	"math"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/reserve"
	"github.com/afterboot/afterboot/internal/retry"
)

// diskEvery is how often a disk that took no write is tried again.
const diskEvery = time.Second

// awaitDisk follows an error that ended the loop, and reports whether the loop can go on. A full disk is
// waited for until the deadline, and beyond it for as long as leaving would lose a step's outcome or the status.
func (w *worker) awaitDisk(ctx context.Context, cause error) bool {
	if !reserve.Full(cause) && !w.state.Behind() {
		return false
	}
	defer w.state.WriteStaged() //nolint:errcheck // the last chance, at a shutdown
	var received, since time.Time
	var limit time.Duration
	for first := true; first || retry.Sleep(ctx, diskEvery) == nil; first = false {
		q, err := w.state.Queue()
		latest := q.Latest()
		if err != nil || latest == nil {
			return false
		}
		if !latest.Received.Equal(received) { // each `enable` is owed a try of its own
			received = latest.Received
			since = time.Now()
			limit = w.timeLeft(q)
		}
		waited := time.Since(since)
		late := !first && waited >= limit
		mayGoOn := !late || q.Task(w.boot) == lifecycle.Rest
		if !first && w.state.CatchUp() == nil && mayGoOn {
			if _, err := w.state.Record(lifecycle.TimePassed{Now: time.Now(), Time: waited}); err == nil {
				w.state.EndProgress()
				return true
			}
		}
		told := w.state.Show(diskProgress(latest, failure.From(cause), late)) == nil
		if late && told && !w.state.Behind() {
			return q.Task(w.boot) == lifecycle.Rest
		}
	}
	return false
}

// timeLeft is what the latest request has before its deadline.
func (w *worker) timeLeft(q lifecycle.Queue) time.Duration {
	switch {
	case q.Waiting != nil || w.current.opened == nil:
		return w.Origins.Deadline(q.Latest().Request)
	case q.Current.SuccessAfter != "":
		return math.MaxInt64
	case q.Current.UnderWay():
		return time.Duration(w.current.opened.Settings.Deadline) - q.Current.Spent
	}
	return time.Duration(w.current.opened.Settings.Deadline)
}

// diskProgress shows the disk as an obstacle, or when it is late as the failure.
func diskProgress(record *lifecycle.Record, why *failure.Error, late bool) report.Progress {
	if late {
		return report.Progress{Request: record.ID, Overdue: why}
	}
	obstacle := failure.New(why.Code, "Free space on that disk, or mend it, and the run goes on by itself.", "%s", why)
	return report.Progress{Request: record.ID, Activity: "waiting for the disk", Obstacle: obstacle}
}

// tidy frees what nothing needs any more, before the runner rests. What stays is only clutter, and the next runner tries again.
func (w *worker) tidy(q lifecycle.Queue) {
	_ = w.state.Tidy(q)
	durable.RemoveLeftovers(w.Place.StateDir)
	if q.HasGoodSettings() && !q.Current.Stalled {
		output.FreeOthers(w.Place.StateDir, q.Current.Steps)
	}
}
