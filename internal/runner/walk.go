package runner

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

// heartbeat is how often the time spent is saved, and so the most that a power cut can lose of it.
const heartbeat = 30 * time.Second

// lifetimes are the ways in which work can be cut short, each of which includes those before it.
type lifetimes struct {
	runner   context.Context // ends with a signal
	commands context.Context // also at the deadline
	waits    context.Context // also when the pass should give way
}

// walkWatched is walk, with watch beside it for as long as it lasts.
func (p *pass) walkWatched(ctx, commands context.Context) error {
	waits, yield := context.WithCancelCause(commands)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	watcher.Go(func() { p.watch(watching, yield) })
	defer p.finishUploads(ctx)
	return p.walk(lifetimes{ctx, commands, waits})
}

// watch does what must go on while a step blocks the walk.
func (p *pass) watch(ctx context.Context, yield context.CancelCauseFunc) {
	for saved, ticks := time.Now(), 1; retry.Sleep(ctx, tick) == nil; ticks++ {
		called, err := p.inbox.calls()
		if called || p.keeper.Refusal() != nil { // the next pass starts by failing
			yield(errYield)
		}
		if ticks%p.board.ticksPerReport() == 0 {
			err = errors.Join(err, p.board.publish())
		}
		if time.Since(saved) >= heartbeat {
			saved, err = time.Now(), errors.Join(err, p.ledger.save())
			if err != nil { // each of these is tried again, and ends the pass if it fails at a boundary
				p.log.WithError(err).Warn("cannot keep the status current")
			}
		}
	}
}

// walk returns nil, the failure that ends the request, or the reason why the pass stops short.
func (p *pass) walk(life lifetimes) error {
	if err := p.keeper.Start(life.waits); err != nil {
		return p.blame(life, err)
	}
	steps, err := p.job.steps(func(file settings.File) ([]byte, error) { return p.readList(life.waits, file) })
	if err != nil {
		return p.blame(life, err)
	}
	p.steps = steps
	p.learnSecrets(steps)
	p.board.list(steps, p.world, p.settings.Warnings(steps))
	p.recallCutOff()
	if why := p.world.Restored(steps); why != nil {
		return why
	}

	// A reboot that is due is kept, even if its step has left the settings.
	for name, record := range p.world.Records {
		if plan.OwesReboot(record, p.world.Boot) {
			if p.followsReport(name) {
				if err := p.reportSuccess(); err != nil {
					return err
				}
			}
			return p.reboot(life, name)
		}
	}
	defer p.prefetch(life.waits)()
	for _, step := range steps {
		if err := p.settle(life, step); err != nil {
			return err
		}
		if step.Name == p.settings.ReportSuccessAfter {
			if err := p.reportSuccess(); err != nil {
				return err
			}
		}
	}
	if err := p.release(life); err != nil {
		return p.blame(life, err)
	}
	return nil
}

// blame sorts an error into a reason to stop short, or a failure that is fit to record and show.
func (p *pass) blame(life lifetimes, err error) error {
	_, known := errors.AsType[*failure.Error](err)
	switch {
	case life.runner.Err() != nil:
		return ErrStopped
	case errors.Is(err, errYield) || errors.Is(err, errCheckpoint):
		return err
	case p.machine.ShuttingDown(), !known && errors.Is(context.Cause(life.waits), errYield) && life.commands.Err() == nil:
		return errYield
	case !known && life.commands.Err() != nil:
		err = p.overdue()
	}
	return failure.From(err).Redacted(p.hidden())
}
