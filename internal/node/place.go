package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

// Start places the hold if the request wants one. If that is not possible yet, it
// returns all the same and goes on trying until Stop. A refusal is an error.
func (k *Keeper) Start(ctx context.Context) error {
	if err := k.start(ctx); err != nil {
		return err
	}
	// An image may hold the kubelet until its first settings are known. These do not want that.
	if k.Machine.KubeletHeld() && !holdsKubelet(k.read().Holds) {
		return k.releaseKubelet()
	}
	return nil
}

func (k *Keeper) start(ctx context.Context) error {
	if k.Wanted == nil {
		return nil
	}
	k.node = k.Connect(*k.Wanted)
	if r := k.read(); r.ReleasedIn == 0 || len(r.Holds) > 0 || k.Wanted.HoldOnUpdate && r.ReleasedIn != k.Request {
		if err := k.begin(ctx); err != nil {
			return err
		}
	}
	k.worker = startWorker(k)
	return nil
}

func (k *Keeper) begin(ctx context.Context) error {
	wanted := *k.Wanted
	err := k.change(func(r *record) {
		k.mine = slices.IndexFunc(r.Holds, func(p placement) bool { // the way to the Node may have changed
			return p.Hold == wanted.Hold && p.NodeName == wanted.NodeName && p.Taint == wanted.Taint
		})
		if k.mine < 0 {
			k.mine, r.Holds = len(r.Holds), append(r.Holds, placement{})
		}
		r.Holds[k.mine].Kubernetes = wanted
	})
	if err != nil {
		return err
	}
	if wanted.Hold == settings.HoldKubelet {
		return k.holdKubelet()
	}
	for k.place(); k.denied() && k.Hold().Refusal == nil; k.place() {
		if err := retry.Sleep(ctx, retryEvery); err != nil {
			return err
		}
	}
	if refusal := k.Hold().Refusal; refusal != nil {
		return refusal
	}
	return nil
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

// place tries once to put the hold, or for the kubelet's only its condition, on the Node.
func (k *Keeper) place() {
	var warning string
	err := try(func(ctx context.Context) (err error) {
		warning, err = k.node.Hold(ctx)
		return err
	})
	if err == nil && !k.read().Holds[k.mine].Confirmed {
		err = k.change(func(r *record) { r.Holds[k.mine].Confirmed = true })
	}
	k.warn(warning)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.placed = err == nil; k.Wanted.Hold == settings.HoldKubelet {
		return // it needs no API server, which seldom knows a node whose kubelet has not started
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
}

// refuses tells an answer that waiting will not change.
func refuses(err error) bool {
	return failure.Has(err, failure.KubernetesDenied) || failure.Has(err, failure.HoldFailed)
}

func (k *Keeper) denied() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return !k.deniedSince.IsZero()
}
