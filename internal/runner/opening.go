package runner

import (
	"context"
	"errors"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/request"
)

// opening is the runner's effort to open one submission's settings.
type opening struct {
	received time.Time
	since    time.Time
	opened   *request.Opened
	// why is the latest failure, and lasting says that trying has been given up.
	why     *failure.Error
	lasting bool
}

func (o *opening) concerns(record *lifecycle.Record) bool { return o.received.Equal(record.Received) }

// givenUp reports whether trying has been given up, until the request is submitted again.
func (o *opening) givenUp(record *lifecycle.Record) bool { return o.concerns(record) && o.lasting }

// fail notes a failure, and reports whether that is news.
func (o *opening) fail(err error, patience func(*failure.Error) time.Duration) (news bool) {
	why := failure.From(err)
	o.lasting = time.Since(o.since) >= patience(why)
	news = o.lasting || o.why == nil || *o.why != *why
	o.why = why
	return news
}

// reopen returns the settings of the request in force, or nil if they are not at hand. After a
// reboot they are decrypted again. If that fails the status says so, and no progress is lost.
func (r *runner) reopen(ctx context.Context, record *lifecycle.Record) (*request.Opened, error) {
	o := &r.current
	if !o.concerns(record) {
		kept := o.opened
		*o = opening{received: record.Received, since: time.Now()}
		if kept != nil && r.state.Key().Sum(kept.Content) == record.Digest { // only the paths have been renewed
			o.opened = kept
		}
	}
	if o.opened != nil {
		return o.opened, nil
	}

	var err error
	if record.Early != nil {
		o.opened, err = r.fetchAgain(ctx, record)
	} else {
		o.opened, err = r.Origins.Open(ctx, record, r.state.Key())
	}
	if err == nil || ctx.Err() != nil || errors.Is(err, errYield) {
		return o.opened, nil
	}
	var spent time.Duration
	if record.Verdict == lifecycle.Open && record.SuccessAfter == "" {
		spent = record.Spent
	}
	news := o.fail(err, func(why *failure.Error) time.Duration { return r.Origins.Patience(record.Request, why, spent) })
	switch {
	case !news:
		return nil, nil
	case o.lasting:
		return nil, r.recordFor(record, lifecycle.GaveUp{ID: record.ID, Why: o.why})
	}
	return nil, r.recordFor(record, lifecycle.Obstructed{ID: record.ID, Why: o.why})
}

// recordFor records an event about one submission, unless another has come meanwhile.
func (r *runner) recordFor(record *lifecycle.Record, event lifecycle.Event) error {
	return r.state.Locked(func() error {
		q, err := r.state.Queue()
		now := q.Find(record.ID)
		if err != nil || now == nil || now.Verdict != record.Verdict || !now.Received.Equal(record.Received) {
			return err
		}
		_, err = r.state.RecordLocked(nil, event)
		return err
	})
}
