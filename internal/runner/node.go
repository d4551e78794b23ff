package runner

import (
	"context"
	"strings"

	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/report"
)

// This file has what a pass tells the node at its end.

// release puts the node into service, which comes before success is reported.
func (p *pass) release() error {
	if !p.node.Hold().Wanted || p.request.Failure != nil { // a pass for boot steps mends no failure
		return nil
	}
	p.progress.set(report.Progress{Activity: releasing})
	// Newer settings may have more to do first, and a node that is going down is not ready.
	if err := p.mayAct(); err != nil {
		return err
	}
	if err := p.state.WriteStaged(); err != nil {
		return unrecorded(err)
	}
	if err := p.node.Release(p.life.waits); err != nil {
		return err
	}
	p.log.WithField(EventField, "Release").Info("the node is released")
	return nil
}

// announce tells the log and the cluster of the request's end.
func (p *pass) announce(final report.Report) {
	log := p.log.WithField(EventField, "Enable")
	headline, _, _ := strings.Cut(final.Headline(), "\n")
	if final.State == report.Failed {
		log.WithField("code", final.Failure.Code).Error(final.Headline())
		p.node.Tell(final.Failure.Code.String(), headline, true)
		return
	}
	log.Info(final.Headline())
	if p.world.Scope == plan.AllSteps {
		p.node.Tell("Succeeded", headline, false)
	}
}

// settleNode stays after a failure for as long as the hold is unsettled, or until the runner is called away.
// Otherwise a node that registers late would take pods although its steps failed, and one
// whose steps succeeded would stay held although the API server came back.
func (p *pass) settleNode(ctx context.Context) error {
	waits, release := poll.Context(ctx, tick, errYield, func() (bool, error) { return p.calledAway(ctx) })
	defer release()
	if p.node.Hold().Lifting {
		_ = p.node.Release(waits) // the request is blocked, so the next pass takes it up and reports how this went
		return nil
	}
	if poll.Until(waits, tick, 0, func() (bool, error) { return !p.node.Hold().Unsettled, nil }) != nil {
		return nil
	}
	_, err := p.record(lifecycle.NodeSettled{Hold: p.snapshot().Hold})
	return err
}
