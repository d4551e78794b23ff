package node

import (
	"context"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

// This file sets the conditions that come with no hold.

// How long a kubelet that has just been started gets to fetch its credential, and to register its Node.
const (
	bootstrapWait    = 15 * time.Second
	registrationWait = time.Minute
)

// OwesHealth reports whether ShowHealth has anything to do.
func (k *Keeper) OwesHealth() bool { return k.Wanted != nil || k.readRecord().showsHealth() }

// ShowHealth sets AfterbootHealthy to the worst of this outcome and the other lists'.
// It waits out an outage until ctx ends, and returns a refusal.
// It waits for a Node that is not there only while one is expected. Without a kubernetes key it withdraws this list's outcome.
func (k *Keeper) ShowHealth(ctx context.Context, reason, message string, healthy bool) error {
	if !k.OwesHealth() {
		return nil
	}
	health := report.Health{Reason: reason, Message: message, Healthy: healthy}
	var refusals streak
	return retry.Loop{Blocked: func(*failure.Error) {}}.Run(ctx, func() error {
		isExpected := k.expectsNode()
		err := k.tryHealth(health)
		isRefused := refusals.measure(refuses(err)) >= refusalGrace
		switch {
		case err == nil, isRefused:
			return err
		case kube.IsAbsent(err) && !isExpected:
			return nil
		}
		// A Node is about to come, so the pauses stay short.
		return &retry.Obstacle{Failure: failure.From(err), Wait: retry.WaitAfter(err), Progressed: kube.IsAbsent(err)}
	})
}

func (k *Keeper) expectsNode() bool {
	wait := bootstrapWait
	if k.hasKubelet() {
		wait = registrationWait
	}
	return k.Hold().Unsettled || k.readRecord().AwaitsNode || time.Since(k.readState().kubeletBegan) < wait
}

func (k *Keeper) tryHealth(health report.Health) error {
	defer k.lockCalls()()
	if k.Wanted == nil {
		return k.withNeighbours(k.withdrawHealth)
	}
	way := k.asKubelet()
	_ = k.editRecord(func(r *record) { // a disk that takes no write is news for the Node too
		r.HealthShownBy = &way
		r.Health = &health
	})
	if err := k.showReady(tryTimeout); err != nil && !refuses(err) {
		return err
	}
	return k.Place.Home.NodeLocked(func() error {
		others := k.readNeighbours(k.readRecord()) // not survey, since this list's state may be what is damaged
		shown := others.outcomes()
		shown[k.Place.Name] = health
		return k.showWorst(way, shown, others)
	})
}

// withdrawHealth takes away this list's part in the condition, which nothing would keep true any more.
func (k *Keeper) withdrawHealth(others neighbours) error {
	way := k.readRecord().HealthShownBy
	if way == nil {
		return nil
	}
	if err := k.showWorst(*way, others.outcomes(), others); err != nil && !kube.IsAbsent(err) {
		return err
	}
	return k.editRecord(func(r *record) {
		r.HealthShownBy = nil
		r.Health = nil
	})
}

// showReady gives AfterbootReady=True to a released node that has not got it by the lifting of a hold.
func (k *Keeper) showReady(timeout time.Duration) error {
	r := k.readRecord()
	wasReleased := r.AwaitsNode && !r.hasAnythingToLift() // by an earlier pass, if this one has not come that far
	if k.Wanted == nil || (!k.released && !wasReleased) || r.ShownReady {
		return nil
	}
	return k.withNeighbours(func(others neighbours) error {
		shownReady, err := k.lift(timeout, claim{placement{Kubernetes: *k.Wanted}, ofSettings}, others)
		if err != nil {
			return err
		}
		return k.editRecord(func(r *record) {
			r.ShownReady = shownReady
			r.AwaitsNode = false
		})
	})
}

// openGate gives AfterbootReady=True to a serving node before the steps, if a readiness rule would keep it tainted otherwise.
func (k *Keeper) openGate() {
	r := k.readRecord()
	isGated := k.spec().Hold == settings.HoldCondition && r.isServing() && !k.own.exists()
	if !isGated || r.ShownReady {
		return
	}
	_ = k.withNeighbours(func(others neighbours) error { // the worker tries again
		if others.some(neighbour.wantsHold) {
			return nil
		}
		if err := k.try(k.asKubelet(), method(Node.ShowServing)); err != nil {
			return err
		}
		return k.editRecord(func(r *record) { r.ShownReady = true })
	})
}
