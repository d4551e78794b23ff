// Package runner is the loop that carries out requests: lock, attempt, checkpoint, reboot, report.
//
// There is one runner per machine. Every other command leaves its wish in the
// queue (Submit, Pause, Rerun) and makes sure that the runner is up.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/gofrs/flock"
	"github.com/sirupsen/logrus"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/retry"
)

// EventField marks a log entry that the guest agent should hear of too. Its value names the task.
const EventField = "event"

// OpenLog returns the log for work on a request, and a function that closes it.
type OpenLog func(request.Request) (logrus.FieldLogger, func())

// Why Run can end with work left.
var (
	ErrStopped  = errors.New("stopped before the work was done")
	ErrReplaced = errors.New("another version has been installed")
)

// Run works until nothing is left to do. If a runner is already up it returns at once.
// Any error but ErrStopped and ErrReplaced is also reported in the status.
func Run(ctx context.Context, m Machine, cluster Cluster, openLog OpenLog) error {
	r := &runner{cluster: cluster, openLog: openLog, lock: runnerLock(m)}
	defer r.lock.Close()
	sole, err := r.begin(m)
	if !sole {
		return err
	}
	endLeftovers(m)
	if err = cmp.Or(err, r.findDamage()); err == nil {
		err = r.loop(ctx)
		for err != nil && r.awaitDisk(ctx, err) {
			err = r.loop(ctx)
		}
	}
	switch {
	case err == nil || errors.Is(err, ErrReplaced):
		return err
	case ctx.Err() != nil:
		return ErrStopped
	}
	return errors.Join(err, r.giveUp(failure.From(err)))
}

type runner struct {
	desk
	cluster Cluster
	openLog OpenLog
	lock    *flock.Flock
	inbox   *inbox
	current opening
	latest  *request.Request // as the queue last had it, for when that can no longer be read
}

// begin opens the state and becomes the runner in one step, so that no removal can come between.
func (r *runner) begin(m Machine) (sole bool, err error) {
	err = locked(m, func() error {
		if r.desk, err = claimDesk(m); errors.Is(err, ErrNothingYet) {
			return nil
		} else if err != nil {
			return err
		}
		r.inbox = &inbox{desk: r.desk}
		_, noPID := os.Stat(pidFile(m))
		if sole, err = claim(m, r.lock); sole && noPID == nil {
			r.chargeLostTime()
		}
		return err
	})
	return sole, err
}

// situation is what decides whether there is work.
type situation struct {
	queue queue
	run   checkpoint.Run
	boot  string
}

func (d desk) situation() (s situation, err error) {
	if s.queue, err = d.queue(); err != nil {
		return s, err
	}
	if s.run, err = d.store.Run(); err != nil {
		return s, err
	}
	s.boot, err = d.machine.BootID()
	return s, err
}

// confess turns a panic into a failure. Otherwise systemd would start the runner into it again and again, with no final status.
func confess(err *error) {
	if bug := recover(); bug != nil {
		why := failure.New(failure.InternalError, "Report this, with `journalctl -u afterboot`. The next update or boot tries again.", "Afterboot has a bug: %v", bug)
		fmt.Fprintf(os.Stderr, "panic: %v\n\n%s", bug, debug.Stack())
		*err = why
	}
}

func (r *runner) loop(ctx context.Context) (err error) {
	defer confess(&err)
	if err := r.tellUntold(); err != nil {
		return err
	}
	for ctx.Err() == nil {
		if r.machine.Replaced() {
			return ErrReplaced
		}
		if err := r.inbox.admit(&r.current); err != nil {
			return err
		}
		s, idle, err := r.leaveIfIdle()
		if idle || err != nil {
			return err
		}
		ready, err := r.reopen(ctx, s)
		switch {
		case err != nil:
		case ready && !r.machine.ShuttingDown():
			err = r.work(ctx, s)
		case !ready && s.queue.hasOrder(s.boot) && s.queue.Waiting == nil:
			err = r.startEarly(ctx, s)
		default:
			err = retry.Sleep(ctx, tick)
		}
		if err != nil {
			return err
		}
	}
	return ErrStopped
}

// leaveIfIdle gives up the runner's lock if there is no work, in one step with finding that out.
func (r *runner) leaveIfIdle() (s situation, idle bool, err error) {
	err = locked(r.machine, func() error {
		if s, err = r.situation(); err != nil {
			return err
		}
		q := &s.queue
		r.latest = q.latest()
		if idle = !q.hasWork(s.run, s.boot) || q.Waiting == nil && !q.hasOrder(s.boot) && r.current.abandoned(*q.Current); !idle {
			return nil
		}
		if q.Paused && q.Current != nil && !s.run.Answered {
			if err := r.amend(q, func(r *report.Report) { r.State = report.Paused }); err != nil {
				return err
			}
		}
		_ = os.Remove(pidFile(r.machine)) // if it stays, the next runner counts a pause as time spent
		return r.lock.Unlock()
	})
	return s, idle, err
}

// giveUp reports a fault that the runner cannot work around. The
// checkpoint stays as it is, so the next `enable` or boot tries again.
func (r *runner) giveUp(why *failure.Error) error {
	return locked(r.machine, func() error {
		q, err := r.queue()
		if (err != nil || q.latest() == nil) && r.latest != nil { // damaged, or deleted
			return tell(*r.latest, report.OfError(why))
		} else if err != nil {
			return err
		}
		if q.Waiting != nil {
			return errors.Join(q.refuseWaiting(why), checkpoint.Save(r.store, queueRecord, q))
		}
		if q.Current == nil {
			return nil
		}
		log, closeLog := r.openLog(*q.Current)
		defer closeLog()
		log.WithField(EventField, "Enable").Error(report.Explain(why))
		if run, err := r.store.Run(); err == nil && !run.Answered && !run.Reported && r.hasAnswer(*q.Current) {
			return nil // only the note of the answer is missing, and Azure has acted on it
		}
		return r.amend(&q, func(r *report.Report) { r.Fail(why) })
	})
}
