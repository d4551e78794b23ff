package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/settings"
)

// Start places the hold if the request wants one. If that is not possible yet, it
// returns all the same and goes on trying until Stop. A refusal is an error.
func (k *Keeper) Start(ctx context.Context) error {
	if k.wantsHold() {
		if err := k.begin(ctx); err != nil {
			return err
		}
	}
	k.startWorker()
	// An image may hold the kubelet until its first settings are known. These do not want that.
	if k.Machine.KubeletHeld() && !slices.ContainsFunc(k.read().Holds, placement.holdsKubelet) {
		return k.releaseKubelet()
	}
	return nil
}

func (k *Keeper) wantsHold() bool {
	r := k.read()
	isServing := r.ReleasedIn != 0 && len(r.Holds) == 0
	return k.Wanted != nil && (!isServing || (k.Wanted.HoldOnUpdate && r.ReleasedIn != k.Request))
}

func (k *Keeper) begin(ctx context.Context) error {
	wanted := *k.Wanted
	err := k.change(func(r *record) {
		k.mine = slices.IndexFunc(r.Holds, func(p placement) bool { // the way to the Node may have changed
			return p.Hold == wanted.Hold && p.NodeName == wanted.NodeName && p.Taint == wanted.Taint
		})
		if k.mine < 0 {
			k.mine = len(r.Holds)
			r.Holds = append(r.Holds, placement{})
		}
		r.Holds[k.mine].Kubernetes = wanted
	})
	if err != nil {
		return err
	}
	if wanted.Hold == settings.HoldKubelet {
		k.unplaced = true // its condition is left to the worker
		return k.holdKubelet()
	}
	return poll.Until(ctx, retryEvery, 0, func() (bool, error) {
		isInDoubt := k.place()
		if refusal := k.Hold().Refusal; refusal != nil {
			return true, refusal
		}
		return !isInDoubt, nil
	})
}

func (k *Keeper) holdKubelet() error {
	running, err := k.Machine.HoldKubelet()
	if errors.Is(err, host.ErrNoServiceManager) {
		return failure.New(failure.HoldFailed, "Use another hold.", "the kubelet cannot be held: %v", err)
	} else if err != nil {
		return failure.New(failure.HoldFailed, "Check that the folder of the kubelet's service is writable.", "the kubelet cannot be held: %v", err)
	}
	k.update(func(h *lifecycle.Hold) { h.Placed = !running })
	if running {
		k.warn("the kubelet was running before it could be held, so pods may land; if anything stops or restarts it, it stays down until the last step is done")
	}
	return nil
}

// place tries once to put the hold, or for the kubelet's only its condition, on the Node. It reports whether that is being refused.
func (k *Keeper) place() (isDenied bool) {
	err := k.try(*k.Wanted, func(n Node, ctx context.Context) error {
		warning, err := n.Hold(ctx)
		k.warn(warning)
		return err
	})
	if err == nil && !k.read().Holds[k.mine].Confirmed {
		err = k.change(func(r *record) { r.Holds[k.mine].Confirmed = true })
	}
	k.unplaced = err != nil
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.Wanted.Hold == settings.HoldKubelet {
		return false // it needs no API server, which seldom knows a node whose kubelet has not started
	}
	k.hold.Placed, k.hold.Obstacle = k.record.Holds[k.mine].Confirmed, nil // a hold outlasts an API server's outage
	if err != nil {
		k.hold.Obstacle = failure.From(err)
	}
	// Only an answer makes a refusal final, never the clock alone, so Start knows of it before anyone can cut Start short.
	switch {
	case !refuses(err) || k.hold.Placed: // with the hold in place a refusal only matters if it lasts until the release
		k.deniedSince, k.hold.Refusal = time.Time{}, nil
	case k.deniedSince.IsZero():
		k.deniedSince = time.Now()
	case time.Since(k.deniedSince) >= refusalGrace:
		k.hold.Refusal = k.hold.Obstacle
	}
	return !k.deniedSince.IsZero()
}

// refuses tells an answer that waiting will not change.
func refuses(err error) bool {
	return failure.Has(err, failure.KubernetesDenied) || failure.Has(err, failure.HoldFailed)
}
