package runner

import (
	"context"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/retry"
)

// This file has the wait that follows the pass of a parked request.

const (
	// drainPause lies between a blocked drain and the next. The node serves meanwhile, and others can have the turn.
	drainPause = 5 * time.Minute
	// parkedTick is slower than tick, since this wait can take days.
	parkedTick = time.Second
)

// awaitFleet stays until the request can go on, or the runner is called away.
func (p *pass) awaitFleet(ctx context.Context, parking lifecycle.Parking) error {
	p.log.WithField("code", parking.Why.Code).Info("the request is parked: " + parking.Why.Cause)
	var health sync.WaitGroup
	defer health.Wait()
	waits, stopWaiting := poll.Context(ctx, parkedTick, errYield, func() (bool, error) {
		p.answerInTime()
		return p.calledAway(ctx)
	})
	defer stopWaiting()
	health.Go(func() { p.followHealth(waits, report.Health{}) })

	var err error
	if parking.For == lifecycle.ForTurn {
		err = p.awaitTurn(waits, parking)
	} else {
		err = p.awaitNextDrain(waits, parking)
	}
	if waits.Err() != nil {
		q, _ := p.state.Queue() // the loop meets any fault
		p.spareTurn(ctx, q)
		return nil
	} else if err != nil {
		return unrecorded(err)
	}
	_, err = p.state.Record(lifecycle.Unparked{})
	return unrecorded(err)
}

// awaitTurn also ends if another list's deferral changes, which can do away with the need for a turn.
func (p *pass) awaitTurn(parent context.Context, parking lifecycle.Parking) error {
	if parking.Boot != p.boot && p.world.BroughtReboot(parking.Boot) { // which may be all that the turn was for
		return nil
	}
	ctx, planAnew := context.WithCancel(parent)
	defer planAnew()
	shown := parking.Why
	err := p.turn.Await(ctx, p.lacking(parking.Outage), p.steps, func(why *failure.Error) {
		if parking.Outage && p.deferralChanged(ctx) {
			planAnew()
		}
		if why = p.aboutStep(shown.Step, why); why.Cause == shown.Cause {
			return
		}
		if _, err := p.state.Record(lifecycle.ParkedFor{Why: why}); err == nil { // otherwise at the next poll
			shown = why
		}
	})
	if ctx.Err() != nil {
		return parent.Err()
	}
	return err
}

func (p *pass) awaitNextDrain(ctx context.Context, parking lifecycle.Parking) error {
	if parking.Boot != p.boot { // someone has rebooted the node, which may be all that the drain was for
		return nil
	}
	pause, cancel := context.WithTimeout(ctx, drainPause)
	defer cancel()
	if err := p.turn.Stop(pause, func(*failure.Error) {}); err != nil && pause.Err() == nil {
		return err
	}
	retry.Pause(pause, drainPause)
	return nil
}

// answerInTime sees to it that Azure has an answer before its limit, if waiting for the fleet has made the request late.
func (p *pass) answerInTime() {
	q, err := p.state.Queue()
	if err == nil && q.Current != nil && q.Current.Delay.RunsOut(time.Now()) {
		_, _ = p.state.Record(lifecycle.DelayRanOut{}) // it is tried again at the next tick
	}
}
