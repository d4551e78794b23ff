package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/reporter"
	"github.com/afterboot/afterboot/internal/store"
)

// worker carries out the requests of one list.
type worker struct {
	Parts
	floor     *floor
	boot      string
	lock      store.WorkLock
	state     *reporter.Reporter
	admission *admission
	publisher Publisher
	// current has the settings of the request in force.
	current opener
	// latest is as the queue last had it, for when that can no longer be read.
	latest *lifecycle.Record
}

// work returns when the list has nothing left to do.
func work(ctx context.Context, parts Parts, floor *floor) error {
	w := &worker{Parts: parts, floor: floor, lock: parts.Place.ListLock()}
	defer w.lock.Close()
	sole, err := w.begin()
	if !sole {
		return err
	}
	defer w.admission.reset()
	w.publisher = w.OpenPublisher(w.state.Store)
	defer w.publisher.Close()
	if err == nil {
		err = w.loop(ctx)
		for err != nil && w.awaitDisk(ctx, err) {
			err = w.loop(ctx)
		}
	}
	switch {
	case err == nil || errors.Is(err, ErrReplaced):
		return err
	case ctx.Err() != nil:
		w.publisher.Leave()
		return ErrStopped
	}
	err = errors.Join(err, w.giveUp(ctx, failure.From(err)))
	_ = w.publisher.Finish(ctx, uploadWait) // the runner's own fault says more
	return errors.Join(err, w.leaveAfterFault())
}

// leaveAfterFault gives up the list's lock. Whoever has brought work since the fault has counted on this worker, so it calls for another.
func (w *worker) leaveAfterFault() error {
	return w.Place.Locked(func() error {
		defer w.lock.Close()
		q, _ := w.state.Queue() // that may be the fault
		now := q.Latest()
		if now == nil || w.latest == nil {
			return nil
		}
		if now.Received.Equal(w.latest.Received) && len(now.Reruns) == len(w.latest.Reruns) {
			return nil
		}
		return w.Place.Call()
	})
}

// begin opens the state and takes the list in one step, so that no removal can come between.
func (w *worker) begin() (sole bool, err error) {
	if w.boot, err = w.Machine.BootID(); err != nil {
		return false, err
	}
	err = w.Place.Locked(func() error {
		s, err := store.Claim(w.Machine, w.Place)
		if errors.Is(err, store.ErrNone) {
			return nil
		} else if err != nil {
			return err
		}
		w.state = reporter.New(s, w.Origins.Deliver)
		w.admission = &admission{worker: w, fetched: make(chan struct{}, 1), began: time.Now()}
		_, noneDied := w.lock.Holder()
		if sole, err = w.lock.Take(); !sole || err != nil {
			return err
		}
		w.state.EndProgress()
		if err := s.Migrate(); err != nil {
			return err
		}
		if noneDied == nil {
			_, _, _ = s.Apply(nil, lifecycle.RunnerDied{Boot: w.boot, Now: time.Now()}) // what keeps it from being saved stops the pass too
		}
		return nil
	})
	return sole, err
}

func (w *worker) loop(ctx context.Context) (err error) {
	defer w.recoverPanic(&err)
	if _, err := w.state.Record(); err != nil { // which writes the final statuses that a crash has left untold
		return err
	}
	for ctx.Err() == nil {
		if w.Machine.Replaced() {
			w.awaitNewVersion(ctx)
			return ErrReplaced
		}
		if err := w.admission.admit(ctx); err != nil {
			return err
		}
		q, task, err := w.nextTask()
		if err != nil {
			return err
		}
		switch task {
		case lifecycle.Rest:
			return nil
		case lifecycle.RunErrand:
			err = w.runErrand(ctx, q)
		case lifecycle.Pass:
			err = w.passOrWait(ctx, q)
		case lifecycle.FetchEarly:
			err = w.startEarly(ctx, *q.Early)
		case lifecycle.Notify:
			err = w.giveNotice(ctx, q)
		case lifecycle.Publish:
			w.publish(ctx, q)
		case lifecycle.Admit:
			w.admission.wait(ctx)
		}
		if err != nil {
			return err
		}
	}
	return ErrStopped
}

// nextTask gives up the list's lock if there is no work, in one step with finding that out.
func (w *worker) nextTask() (q lifecycle.Queue, task lifecycle.Task, err error) {
	err = w.state.WithQueue(func(stored lifecycle.Queue) error {
		q = stored
		w.latest = q.Latest()
		task = w.task(q)
		if task == lifecycle.Rest && w.publisher.HasWork(q) {
			task = lifecycle.Publish
		}
		if task != lifecycle.Rest {
			return nil
		}
		if _, err := w.state.RecordLocked(nil, lifecycle.RunnerLeft{}); err != nil {
			return err
		}
		w.tidy(q)
		return w.lock.Release()
	})
	return q, task, err
}

// task leaves out a pass whose settings the runner has given up opening.
func (w *worker) task(q lifecycle.Queue) lifecycle.Task {
	task := q.Task(w.boot)
	if task == lifecycle.Pass && w.current.concerns(q.Current) && w.current.givenUp {
		return q.TaskBesidesPass(w.boot)
	}
	return task
}

// passOrWait makes a pass, if the settings are at hand and the machine is not going down.
func (w *worker) passOrWait(ctx context.Context, q lifecycle.Queue) error {
	opened, err := w.reopen(ctx, q.Current)
	switch {
	case err != nil:
		return err
	case opened != nil && !w.Machine.ShuttingDown():
		return w.pass(ctx, q.Current.Request, opened)
	case opened == nil && q.TaskBesidesPass(w.boot) == lifecycle.FetchEarly:
		return w.startEarly(ctx, *q.Early)
	}
	w.admission.wait(ctx)
	return nil
}

// recoverPanic turns a panic into a failure. Otherwise the runner would be started into it again and again, with no final status.
func (w *worker) recoverPanic(err *error) {
	if bug := recover(); bug != nil {
		advice := fmt.Sprintf("Report this, with `%s`. The next update or boot tries again.", w.Machine.Words().ShowServiceLog)
		fmt.Fprintf(os.Stderr, "panic: %v\n\n%s", bug, debug.Stack())
		*err = failure.New(failure.InternalError, advice, "Afterboot has a bug: %v", bug)
	}
}

// giveUp reports a fault that the runner cannot work around. If that cannot be recorded, Azure hears of it all the same.
func (w *worker) giveUp(ctx context.Context, why *failure.Error) error {
	q, err := w.state.Queue()
	if err == nil && q.Latest() != nil {
		w.latest = q.Latest()
	}
	if w.latest == nil {
		return nil
	}
	log, closeLog := w.OpenLog(w.latest.Request)
	defer closeLog()
	log.WithField(EventField, "Enable").Error(report.Explain(why))
	if q, err := w.state.Record(q.GivingUp(why)...); err == nil {
		w.leaveNotice(ctx, q)
		return nil
	}
	if w.state.Show(report.Progress{Request: w.latest.ID, Overdue: why}) == nil {
		return nil
	}
	return w.Place.Locked(func() error { return w.Origins.Deliver(w.latest.Request, report.OfError(why)) })
}
