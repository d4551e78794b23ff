package runner

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/afterboot/afterboot/internal/azure/upload"
	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/hold"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/redact"
	"github.com/afterboot/afterboot/settings"
)

var (
	// errYield ends a pass at a step boundary, for the runner to look at the queue or wait out a shutdown.
	errYield    = errors.New("the pass gave way")
	errDeadline = errors.New("the deadline has passed")
)

// pass is one walk down the list of steps. Another starts from the top after each reboot, crash or pause.
type pass struct {
	job
	store    *checkpoint.Store
	inbox    *inbox
	content  string
	log      logrus.FieldLogger
	ledger   *ledger
	board    *board
	keeper   *hold.Keeper
	outbox   *upload.Outbox
	deadline *time.Timer // nil if there is none to come
	world    plan.World
	steps    []settings.Step
	secrets  atomic.Pointer[redact.Redactor] // the board reads it at any time
	recalled bool                            // see recallSecrets
}

// work makes one pass. Its errors are the runner's own: a step's failure ends up in the status.
func (r *runner) work(ctx context.Context, s situation) error {
	opened, req := r.current.opened, *s.queue.Current
	log, closeLog := r.openLog(req)
	defer closeLog()
	p := &pass{job: newJob(r.machine, opened.Settings, req.Env, false), store: r.store, inbox: r.inbox, content: opened.Content, log: log}
	defer p.close()
	p.noteWorkDir()
	p.secrets.Store(new(p.redactor(nil)))
	p.book = r.book()
	var err error
	if p.keeper, err = p.job.keeper(r.store, r.cluster, req.ID); err != nil {
		return err
	}
	defer p.keeper.Stop()
	if p.outbox, err = p.openOutbox(r.store, req); err != nil {
		return err
	}
	defer p.outbox.Finish(ctx)
	if err := p.begin(r.desk, s); err != nil {
		return err
	}

	commands, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	p.startDeadline(func() { cancel(errDeadline) })
	defer p.stopDeadline()
	err = p.walkWatched(ctx, commands)

	why, failed := errors.AsType[*failure.Error](err)
	if err == nil || failed && why.Code != failure.StateUnreadable {
		if err := p.finish(why); err != nil || !p.ledger.read().Lingers {
			return err
		}
		return p.linger(ctx)
	}
	p.board.leave()
	if errors.Is(err, errYield) {
		err = nil
	}
	return errors.Join(err, p.ledger.save(), p.board.publish())
}

// begin opens the books for this pass, and marks the steps that a person asked to repeat.
func (p *pass) begin(d desk, s situation) error {
	records, inherited, err := p.store.StepsAndInherited()
	if err != nil {
		return err
	}
	asked := s.queue.Rerun
	run := s.resumed(records, p.machine.Uptime())
	p.ledger = &ledger{store: p.store, run: run, saved: time.Now()}
	p.world = plan.World{
		Request: run.Request, Boot: s.boot, Key: p.store.Key(), Timestamp: p.settings.Timestamp,
		Answered: run.Answered, Blamed: blamed(run), Records: records, Inherited: inherited,
	}
	p.board = newBoard(d, *s.queue.Current, p.keeper, p.outbox, p.settings.IsCustomScript(), run.Answered)
	p.board.hidden = p.hidden
	if before, err := d.report(); err == nil {
		p.board.reportSuccess(before.SuccessAfter)
	}
	p.log.WithFields(logrus.Fields{"boot": s.boot, "reboots": run.Reboots}).Info("starting a pass over the steps")
	if run.Boot != s.run.Boot || !s.run.Active || s.queue.asksAgain() {
		if err := p.ledger.save(); err != nil {
			return err
		}
	}
	for name, record := range records {
		// The shutdown that cut it off has not come to a reboot, so no later one may complete it.
		if plan.RebootsItselfIn(record, s.boot) {
			if err := p.record(name, p.world.Unconfirmed(name)); err != nil {
				return err
			}
		}
	}
	if !s.queue.asksAgain() {
		return nil
	}
	if halt := s.run.Failure; s.queue.Joined && halt != nil {
		if unvisited, changed := p.world.Unvisited(records[halt.Step]); changed {
			if err := p.record(halt.Step, unvisited); err != nil {
				return err
			}
		}
	}
	for _, name := range asked {
		record := records[name]
		record.Forced = run.Request
		if err := p.record(name, record); err != nil {
			return err
		}
	}
	return d.update(func(q *queue) error {
		q.Rerun, q.Joined = q.Rerun[min(len(asked), len(q.Rerun)):], q.Joined && !s.queue.Joined
		return nil
	})
}
