// Package reporter records what happens to requests, and keeps their statuses true to the records.
//
// A status is written after the record that it shows, and a final one is owed until it has been written.
// No step and no verdict is decided by a status or a report.
package reporter

import (
	"errors"
	"reflect"
	"sync"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/store"
)

// How much of a step's output the status shows: Custom Script's figure while it matters, and less once it has succeeded.
const (
	longTail  = 4096
	shortTail = 1024
)

// displacedRecord has the last report on the queue's displaced request, whose steps' records later requests overwrite.
const displacedRecord = "displaced"

// Deliver gives a request's origin its status.
type Deliver func(request.Request, report.Report) error

// Reporter is one process's way to the requests. It is safe for concurrent use.
type Reporter struct {
	*store.Store
	deliver Deliver

	mu sync.Mutex
	// delivered is the latest status that Show has written.
	delivered report.Report
	// finished has the output of steps that have succeeded, which a long list would otherwise read at every status.
	finished map[string]report.Step
}

// New returns the reporter for a store.
func New(s *store.Store, deliver Deliver) *Reporter {
	return &Reporter{Store: s, deliver: deliver, finished: map[string]report.Step{}}
}

// Record saves some events and writes the statuses that they change. It returns the queue after them.
func (r *Reporter) Record(events ...lifecycle.Event) (q lifecycle.Queue, err error) {
	err = r.Locked(func() error {
		q, err = r.RecordLocked(nil, events...)
		return err
	})
	return q, err
}

// RecordLocked is Record for a caller that has the lock. With is saved in the same move, and may be nil.
func (r *Reporter) RecordLocked(with store.Change, events ...lifecycle.Event) (lifecycle.Queue, error) {
	q, tell, err := r.Apply(with, events...)
	if err != nil {
		return q, err
	}
	if err := r.keepDisplaced(q); err != nil {
		return q, err
	}
	for _, record := range tell {
		err = errors.Join(err, r.tell(q, record))
	}
	if err != nil || !q.HasUntold() {
		return q, err
	}
	if told, _, err := r.Apply(nil, lifecycle.Told{}); err == nil { // otherwise they are only written once more
		q = told
	}
	return q, nil
}

// keepDisplaced saves the report on a request that has just been displaced, before any other step can run.
func (r *Reporter) keepDisplaced(q lifecycle.Queue) error {
	if q.Displaced == nil || r.AwaitsMigration() {
		return nil
	}
	kept, err := store.Load[report.Report](r.Store, displacedRecord)
	if err != nil || kept.Request == q.Displaced.ID {
		return err
	}
	last, err := r.View(q, q.Displaced)
	if err != nil {
		return err
	}
	return store.SaveLocked(r.Store, displacedRecord, last)
}

func (r *Reporter) tell(q lifecycle.Queue, record *lifecycle.Record) error {
	view, err := r.View(q, record)
	if err != nil {
		return err
	}
	r.setDelivered(report.Report{})
	return r.deliver(record.Request, view)
}

// View returns the report on one request of the queue.
func (r *Reporter) View(q lifecycle.Queue, record *lifecycle.Record) (report.Report, error) {
	if record == q.Displaced {
		if kept, err := store.Load[report.Report](r.Store, displacedRecord); err != nil || kept.Request == record.ID {
			return kept, err
		}
	}
	return r.view(q, record, durable.ReadJSON[report.Progress](r.Progress()))
}

func (r *Reporter) view(q lifecycle.Queue, record *lifecycle.Record, progress report.Progress) (_ report.Report, err error) {
	facts := report.Facts{Queue: q, Progress: progress, AddOutput: r.addOutput}
	if len(record.Steps) > 0 {
		facts.Steps, err = r.Steps()
	}
	return facts.Of(record).OfList(r.Name), err
}

func (r *Reporter) addOutput(row *report.Step, style request.Style) {
	stdout := output.Stdout(r.StateDir, row.Name)
	switch {
	case style.IsCustomScript():
		row.Output = stdout.Tail(longTail)
		row.Stderr = output.Stderr(r.StateDir, row.Name).Tail(longTail)
	case row.State == report.Succeeded:
		r.mu.Lock()
		defer r.mu.Unlock()
		known := r.finished[row.Name]
		row.Output = known.Output
		if !reflect.DeepEqual(*row, known) {
			row.Output = stdout.Tail(shortTail)
			r.finished[row.Name] = *row
		}
	default:
		row.Output = stdout.Tail(longTail)
	}
}

// Show says what the runner is doing for a request, and writes its status if that has changed.
// A final status stays as it is. Show writes no record, so it works on a disk that takes none.
func (r *Reporter) Show(progress report.Progress) error {
	return r.WithQueue(func(q lifecycle.Queue) error {
		record := q.Find(progress.Request)
		if record == nil {
			return nil
		}
		if final, _ := record.Ending(); final && !record.Untold {
			_ = durable.WriteNote(r.Progress(), progress) // the command line shows boot steps all the same
			return nil
		}
		view, err := r.view(q, record, progress)
		if err != nil || reflect.DeepEqual(view, r.setDelivered(view)) {
			return err
		}
		_ = durable.WriteNote(r.Progress(), progress) // a report can do without
		if q.OwnsStatus(record) {
			err = r.deliver(record.Request, view)
		}
		if err != nil {
			r.setDelivered(report.Report{})
		}
		return err
	})
}

// Note is Show for the command line alone, which is cheap enough for every step.
func (r *Reporter) Note(progress report.Progress) {
	_ = r.Locked(func() error { return durable.WriteNote(r.Progress(), progress) }) // a report can do without
}

func (r *Reporter) setDelivered(view report.Report) (earlier report.Report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	earlier = r.delivered
	r.delivered = view
	return earlier
}

// EndProgress says that no pass is at work.
func (r *Reporter) EndProgress() {
	_ = durable.Unlink(r.Progress()) // most often there is none
	r.setDelivered(report.Report{})
}
