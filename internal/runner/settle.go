package runner

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/sirupsen/logrus"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/settings"
)

// errCheckpoint marks a record that could not be saved. That is never the step's failure, and nothing may run after it.
var errCheckpoint = errors.New("progress cannot be recorded")

// settle does what the plan says about one step until the pass may go on, or must end.
func (p *pass) settle(life lifetimes, s settings.Step) error {
	defer p.board.leave()
	for {
		var err error
		move := p.world.Triage(s)
		switch move {
		case plan.Pass:
			return p.dropEarlyAnswer(s)
		case plan.Halt:
			if record := p.world.Records[s.Name]; record.Request == p.world.Request {
				return record.Failure
			}
			return cmp.Or(p.ledger.read().Failure, failure.From(fmt.Errorf("the record of step %q is missing", s.Name)))
		case plan.Reboot:
			return p.reboot(life, s.Name)
		case plan.Keep:
			err = p.record(s.Name, p.world.Kept(s, plan.ReasonOnce))
		case plan.Confirm:
			err = p.confirm(life, s)
		case plan.Examine:
			err = p.examine(life, s)
		}
		if err == nil {
			continue
		}
		err = p.blame(life, err)
		why, failed := errors.AsType[*failure.Error](err)
		if !failed || why.Code == failure.StateUnreadable { // damaged state is no step's failure
			return err
		}
		if move == plan.Confirm { // its work is done, and stays so until its check can be run
			why.Step = s.Name
			return why
		}
		if err := p.record(s.Name, p.world.Failed(s, why)); err != nil {
			return err
		}
		if err := p.uploadRefusal(s); err != nil {
			p.log.WithError(err).Warn("cannot log the failure for outputUri")
		}
		if life.commands.Err() != nil { // continueOnError does not outlast the deadline
			return p.world.Records[s.Name].Failure
		}
	}
}

// record saves a step's record, and only then lets anything see it.
func (p *pass) record(name string, record checkpoint.Step) error {
	if record.Phase == checkpoint.Failed || record.Phase == checkpoint.Retrying {
		record.Took += p.board.stopClock()
	}
	if err := p.store.SaveStep(name, record); err != nil {
		return fmt.Errorf("%w: %w", errCheckpoint, err)
	}
	p.world.Records[name] = record
	p.board.show(name, record)
	log := p.log.WithFields(logrus.Fields{"step": name, "phase": record.Phase, "reason": record.Reason, "attempt": record.Attempt})
	if record.Failure != nil {
		log.WithField("code", record.Failure.Code).Warn(record.Failure.Cause)
	} else {
		log.Info("step recorded")
	}
	return nil
}

// dropEarlyAnswer follows a wait step that is settled: an answer that it did not use must not meet a later wait.
func (p *pass) dropEarlyAnswer(s settings.Step) error {
	if s.Wait == nil {
		return nil
	}
	if q, err := p.inbox.queue(); err != nil || q.asksAgain() { // the next pass may come to wait here
		return err
	}
	return p.book.Skip(s.Name, p.world.Request)
}

// boundary is the point between steps where the pass gives way, if it should.
func (p *pass) boundary(life lifetimes) error {
	if life.runner.Err() != nil {
		return ErrStopped
	}
	if called, err := p.inbox.calls(); err != nil {
		return fmt.Errorf("%w: %w", errCheckpoint, err)
	} else if called || p.keeper.Refusal() != nil {
		return errYield
	}
	return nil
}
