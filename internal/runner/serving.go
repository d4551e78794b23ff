package runner

import (
	"context"
	"errors"
	"time"

	"github.com/afterboot/afterboot/internal/activity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/report"
)

// This file has what must come before a pass disturbs a machine that is in service: its turn, and the node's drain.

// startNode holds a new node, and tells the plan what this machine's standing calls for.
func (p *pass) startNode() error {
	q, err := p.state.Queue()
	if err != nil {
		return err
	}
	unheld := p.node.Start(p.life.waits, p.progress.update)
	p.progress.betweenSteps()
	hold := p.node.Hold()
	p.nodeServed = hold.Serving
	p.world.IsNode = hold.IsNode
	p.takesTurns = p.job.TakesTurns(hold, q.HasSucceeded, time.Now().Add(-p.request.Spent))
	holdsInTurn := p.takesTurns || (p.job.HoldsForUpdates && p.lacksOthersTurns())
	p.world.LacksTurn = holdsInTurn && p.world.Scope == plan.AllSteps
	p.planReboots(hold.Serving)
	if unheld != nil || holdsInTurn { // which must not have a whole pool held at once
		return unheld
	}
	return p.node.HoldForUpdate(p.life.waits)
}

// misjudgedNode reports whether the cluster has since shown the node's standing to be another. The next pass goes by that.
func (p *pass) misjudgedNode() bool { return p.node.Hold().Serving != p.nodeServed }

// takeTurn returns nil if a step may change the machine. With outage, it may also take the machine out of service.
func (p *pass) takeTurn(step string, outage bool) error {
	if outage && p.deferralChanged(p.life.waits) {
		return errYield
	}
	needsOthers := outage && p.lacksOthersTurns()
	if !p.world.LacksTurn && !needsOthers {
		return nil
	}
	p.progress.enter(step, "asking for this machine's turn")
	if err := p.mayAct(); err != nil {
		return err
	}
	err := p.turn.Take(p.life.waits, p.lacking(outage), p.steps, p.progress.update)
	if p.life.waits.Err() != nil {
		return p.life.waits.Err()
	}
	if why := requestFailure(err); why != nil {
		return p.park(lifecycle.Parking{For: lifecycle.ForTurn, Outage: outage}, step, why)
	} else if err != nil {
		return unrecorded(err)
	}
	p.world.LacksTurn = false
	p.hasUnusedTurn = true
	p.log.WithField("step", step).Info("this machine has its turn")
	return nil
}

// lacking returns the world as it is without any turn. Turns are asked for all together, those that the pass has too.
func (p *pass) lacking(outage bool) plan.World {
	world := p.world
	world.LacksTurn = p.takesTurns
	world.LacksOthersTurns = outage
	return world
}

// useTurn comes before an effect on the machine. A failure after that counts against the change.
func (p *pass) useTurn() error {
	if !p.hasUnusedTurn {
		return nil
	}
	p.hasUnusedTurn = false
	if err := errors.Join(p.turn.Use(), p.node.NoteReady()); err != nil {
		return unrecorded(err)
	}
	return p.node.HoldForUpdate(p.life.waits)
}

// spareTurn gives back a turn that has not been used, if the extension has been disabled. Nobody would renew it.
func (p *pass) spareTurn(ctx context.Context, q lifecycle.Queue) {
	const moment = 10 * time.Second
	if q.Pauses(q.Current) {
		ctx, cancel := context.WithTimeout(ctx, moment)
		defer cancel()
		_ = p.turn.GiveBackUnused(ctx) // or it falls silent
	}
}

// drain returns nil if no pod is in the way of a step or its reboot. The turn is then used, also on a machine that is no node.
func (p *pass) drain(step string) error {
	if err := p.mayAct(); err != nil {
		return err
	}
	err := p.node.Drain(p.life.waits, func(u activity.Update) {
		p.progress.set(report.Progress{Step: step, Activity: u.Activity, Obstacle: u.Obstacle, Awaits: report.AwaitsOthers})
	})
	switch {
	case p.misjudgedNode():
		return errYield
	case err == nil:
		return p.useTurn()
	case p.world.Scope == plan.BootSteps, p.life.runner.Err() != nil:
		return err
	case failure.Has(err, failure.DrainBlocked):
		return p.park(lifecycle.Parking{For: lifecycle.ForDrain}, step, failure.From(err))
	case p.life.commands.Err() != nil: // a deadline that is shorter than the drain
		return p.park(lifecycle.Parking{For: lifecycle.ForDrain}, step, p.drainCutShort())
	}
	return err
}

func (p *pass) drainCutShort() *failure.Error {
	if why := p.snapshot().Obstacle; why != nil {
		return failure.New(failure.DrainBlocked, why.Advice, "%s", why)
	}
	return failure.New(failure.DrainBlocked, "If its pods need longer than that to end, raise `deadline`.", "the node was not empty by the deadline")
}

// errParked ends a pass whose request has to wait for the fleet.
var errParked = errors.New("the request is parked")

func (p *pass) park(parking lifecycle.Parking, step string, why *failure.Error) error {
	parking.Why = p.aboutStep(step, why)
	p.parking = &parking
	return errParked
}

// aboutStep returns an obstacle in a step's way, fit to record and show.
func (p *pass) aboutStep(step string, why *failure.Error) *failure.Error {
	shown := *why.Redacted(p.job.Secrets.Hidden())
	shown.Step = step
	return &shown
}
