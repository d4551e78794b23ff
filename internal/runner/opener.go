package runner

import (
	"context"
	"errors"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/request"
)

// opener is the runner's effort to open one submission's settings.
type opener struct {
	received time.Time
	opened   *request.Opened
	// began is the time of the first try, and spent is what the request had used of its deadline by then.
	began time.Time
	spent time.Duration
	// why is the latest failure. After givenUp there is no further try, until the request is submitted again.
	why     *failure.Error
	givenUp bool
}

func newOpener(record *lifecycle.Record) opener {
	o := opener{received: record.Received, began: time.Now()}
	if record.Verdict == lifecycle.Open && record.SuccessAfter == "" {
		o.spent = record.Spent
	}
	return o
}

func (o *opener) concerns(record *lifecycle.Record) bool { return o.received.Equal(record.Received) }

// failedToOpen follows a try that has failed. It records that if it is news, or if it was the last try.
func (w *worker) failedToOpen(o *opener, record *lifecycle.Record, why *failure.Error) error {
	isNews := o.why == nil || *o.why != *why
	o.why = why
	o.givenUp = time.Since(o.began) >= w.Origins.Patience(record.Request, why, o.spent)
	switch {
	case o.givenUp && !record.WaitsOut(why):
		return w.recordFor(record, lifecycle.GaveUp{ID: record.ID, Why: why})
	case isNews:
		return w.recordFor(record, lifecycle.Obstructed{ID: record.ID, Why: why})
	}
	return nil
}

// reopen returns the settings of the request in force, or nil if they are not at hand. After a
// reboot they are decrypted again. If that fails the status says so, and no progress is lost.
func (w *worker) reopen(ctx context.Context, record *lifecycle.Record) (*request.Opened, error) {
	o := &w.current
	if !o.concerns(record) {
		kept := o.opened
		*o = newOpener(record)
		if kept != nil && w.state.Key().Sum(kept.Content) == record.Digest { // only the paths have been renewed
			o.opened = kept
		}
	}
	if o.opened != nil {
		return o.opened, nil
	}

	var err error
	if record.Early != nil {
		o.opened, err = w.fetchAgain(ctx, record)
	} else {
		o.opened, err = w.Origins.Open(ctx, record, w.state.Key())
	}
	if err == nil || ctx.Err() != nil || errors.Is(err, errYield) {
		return o.opened, nil
	}
	return nil, w.failedToOpen(o, record, failure.From(err))
}

// recordFor records an event about one submission, unless another has come meanwhile.
func (w *worker) recordFor(record *lifecycle.Record, event lifecycle.Event) error {
	return w.state.WithQueue(func(q lifecycle.Queue) (err error) {
		now := q.Find(record.ID)
		if now != nil && now.Verdict == record.Verdict && now.Received.Equal(record.Received) {
			_, err = w.state.RecordLocked(nil, event)
		}
		return err
	})
}
