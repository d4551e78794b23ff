package runner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/retry"
)

// This file has what can cut a pass short: a signal, the deadline, the queue and a shutdown.

var (
	// errYield ends a pass at a step boundary, for the runner to look at the queue or wait out a shutdown.
	errYield    = errors.New("the pass gave way")
	errDeadline = errors.New("the deadline has passed")
)

// lifetimes are the ways in which work can be cut short, each of which includes those before it.
type lifetimes struct {
	runner   context.Context // ends with a signal, or when an errand halts the list
	commands context.Context // also at the deadline
	waits    context.Context // also when the pass should give way
}

// watched calls walk under the deadline, with watch beside it.
func (p *pass) watched(signals context.Context, walk func() error) error {
	ctx, halt := context.WithCancelCause(signals)
	commands, expire := context.WithCancelCause(ctx)
	waits, yield := context.WithCancelCause(commands)
	p.life = lifetimes{runner: ctx, commands: commands, waits: waits}
	p.startDeadline(func() { expire(errDeadline) })
	defer p.stopDeadline()

	var watcher sync.WaitGroup
	defer watcher.Wait()
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	watcher.Go(func() { p.watch(watching, yield, halt) })

	err := walk()
	p.leaveFloor()
	p.finishUploads()
	if errors.Is(err, ErrStopped) && signals.Err() == nil {
		return errYield
	}
	return err
}

// watch does what must go on while a step blocks the walk.
func (p *pass) watch(ctx context.Context, yield, halt context.CancelCauseFunc) {
	// A status costs in proportion to the list, so a long list gets fewer.
	const stepsPerTick = 100
	start := time.Now()
	saved := start
	for ticks := 1; retry.Sleep(ctx, poll.Interval(tick, start)) == nil; ticks++ {
		p.answerInTime()
		called, err := p.calledAway(ctx)
		if called || p.holdRefused() != nil {
			yield(errYield)
		}
		q, _ := p.state.Queue()
		if q.IsHalted() && p.errand == nil { // which has no time to wait for a step
			halt(nil)
		}
		if q.Current != nil && ticks%max(1, len(q.Current.Steps)/stepsPerTick) == 0 {
			err = errors.Join(err, p.show())
		}
		if time.Since(saved) < lifecycle.Heartbeat {
			continue
		}
		saved = time.Now()
		_, unsaved := p.record()
		if err := errors.Join(err, unsaved); err != nil { // each is tried again, and ends the pass if it fails at a boundary
			p.log.WithError(err).Warn("cannot keep the status current")
		}
	}
}

// calledAway reports whether the pass should end at its next boundary.
func (p *pass) calledAway(ctx context.Context) (bool, error) {
	q, err := p.state.Queue()
	if err != nil {
		return false, err
	}
	if p.errand != nil {
		return !q.IsHalted() || q.Errand.ID != p.errand.ID, nil
	}
	if q.Interrupts() {
		return true, nil
	}
	if p.Machine.Replaced() { // the new version cannot start before every command has ended
		return !p.isBehindCommand(), nil
	}
	if q.Waiting == nil {
		return false, nil
	}
	return p.admission.isReady(ctx)
}

// holdRefused returns why the node cannot be held, which fails the request. It keeps no boot step from running.
func (p *pass) holdRefused() error {
	if why := p.node.Hold().Refusal; why != nil && p.world.Scope == plan.AllSteps {
		return why
	}
	return nil
}

// mayAct comes before every effect on the machine. It fails if the pass should give way, or the machine is going down.
func (p *pass) mayAct() error {
	if err := p.mayGoOn(); err != nil {
		return err
	}
	return p.goingDown()
}

// mayGoOn fails if the pass should give way.
func (p *pass) mayGoOn() error {
	if p.life.runner.Err() != nil {
		return ErrStopped
	}
	called, err := p.calledAway(p.life.runner)
	if err != nil {
		return unrecorded(err)
	}
	if called || p.holdRefused() != nil || p.misjudgedNode() {
		return errYield
	}
	return nil
}

// goingDown fails if the machine has begun to shut down.
func (p *pass) goingDown() error {
	switch {
	case p.life.runner.Err() != nil:
		return ErrStopped
	case p.Machine.ShuttingDown():
		return errYield
	}
	return nil
}

// classify sorts an error into a reason to stop short, or a failure that is fit to record and show. Nil stays nil.
func (p *pass) classify(err error) error {
	_, known := errors.AsType[*failure.Error](err)
	outOfTime := p.life.commands.Err() != nil
	gaveWay := errors.Is(context.Cause(p.life.waits), errYield) && !outOfTime
	switch {
	case err == nil:
		return nil
	case p.life.runner.Err() != nil:
		return ErrStopped
	case errors.Is(err, errYield), errors.Is(err, errParked), errors.Is(err, errUnrecorded):
		return err
	case p.Machine.ShuttingDown(), gaveWay && !known:
		return errYield
	case outOfTime && !known:
		err = p.overdue()
	}
	return failure.From(err).Redacted(p.job.Secrets.Hidden())
}

// requestFailure returns the failure in an error that classify has sorted, or nil if it is the runner's own.
func requestFailure(err error) *failure.Error {
	why, _ := errors.AsType[*failure.Error](err)
	if why == nil || why.Code == failure.StateUnreadable || errors.Is(err, errUnrecorded) {
		return nil
	}
	return why
}

// errUnrecorded marks a record that could not be saved. That is never a step's failure, and nothing may run after it.
var errUnrecorded = errors.New("progress cannot be recorded")

func unrecorded(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", errUnrecorded, err)
}
