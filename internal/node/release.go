package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

// courtesyWait is how long to try to turn a condition True that holds nothing back.
const courtesyWait = 30 * time.Second

// Release lifts every hold and puts the node into service. It waits
// for the API server until ctx ends, and meanwhile Hold has the obstacle.
func (k *Keeper) Release(ctx context.Context) error {
	holds := k.read().Holds
	if len(holds) == 0 {
		return nil
	}
	// Lifting can take effect and yet be cut off, or lose its reply, so from here on the node may be serving.
	if slices.ContainsFunc(holds, placement.isInForce) {
		if err := k.change(func(r *record) { r.ReleasedIn = k.Request }); err != nil {
			return err
		}
	}
	k.stop(300 * time.Millisecond)                         // or news of a step could land after the release
	k.update(func(h *lifecycle.Hold) { h.Lifting = true }) // after which nothing is placed again
	defer k.startWorker()
	for i, p := range holds {
		if i == k.mine {
			continue
		}
		// A hold of earlier settings may never have been placed, which can be why they were replaced.
		err := k.persist(ctx, p.Kubernetes, Node.Remove, p.Confirmed)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil && p.Confirmed {
			k.warn(fmt.Sprintf("the %s hold of earlier settings must be lifted by hand: %v", p.Hold, err))
		}
	}
	if slices.ContainsFunc(holds, placement.holdsKubelet) { // even without the drop-in: a crash may have come before the kubelet was started
		if err := k.releaseKubelet(); err != nil {
			return err
		}
	}
	if err := k.releaseMine(ctx, holds); err != nil {
		return err
	}
	k.mine = -1
	k.update(func(h *lifecycle.Hold) { *h = lifecycle.Hold{} })
	return k.change(func(r *record) { r.Holds, r.ReleasedIn = nil, k.Request })
}

func (k *Keeper) releaseMine(ctx context.Context, holds []placement) error {
	if k.mine < 0 {
		return nil
	}
	mine := holds[k.mine]
	if !mine.holdsKubelet() {
		return k.persist(ctx, mine.Kubernetes, Node.Release, true)
	}
	ctx, cancel := context.WithTimeout(ctx, courtesyWait)
	defer cancel()
	if err := k.persist(ctx, mine.Kubernetes, Node.Release, mine.Confirmed); err != nil && mine.Confirmed {
		k.warn("the kubelet was released, but the Node's condition could not be set")
	}
	return nil
}

func (k *Keeper) releaseKubelet() error {
	installed, err := k.Machine.ReleaseKubelet()
	if err != nil {
		return failure.New(failure.HoldFailed, "See `"+k.Machine.Words().ShowKubelet+"`.", "the kubelet cannot be started: %v", err)
	}
	if !installed {
		k.warn("there is no kubelet.service to start")
	}
	return nil
}

// persist makes a call, and if patient repeats it until it succeeds, is refused for good, or ctx ends.
// An answer with Retry-After is always followed by another call, since it shows that the API server is there.
func (k *Keeper) persist(ctx context.Context, spec settings.Kubernetes, call func(Node, context.Context) error, patient bool) error {
	for allowed := time.Now(); ; {
		err := k.try(spec, call)
		if !refuses(err) {
			allowed = time.Now()
		}
		if err == nil || (!patient && retry.WaitAfter(err) == 0) {
			return err
		}
		k.update(func(h *lifecycle.Hold) { h.Obstacle = failure.From(err) })
		if time.Since(allowed) >= refusalGrace {
			return err
		}
		if err := retry.Sleep(ctx, retryEvery); err != nil {
			return err
		}
	}
}

// Remove takes every hold, and Afterboot's condition, off the Node. It tries each once, as a removal cannot wait.
func (k *Keeper) Remove() error {
	var errs []error
	specs := k.read().Holds
	if len(specs) == 0 && k.Wanted != nil {
		specs = []placement{{Kubernetes: *k.Wanted}}
	}
	for _, p := range specs {
		if err := k.try(p.Kubernetes, Node.Remove); err != nil && p.Confirmed {
			errs = append(errs, fmt.Errorf("cannot lift the %s hold, so do that with kubectl: %s", p.Hold, err.Error()))
		}
	}
	if k.Machine.KubeletHeld() {
		errs = append(errs, k.releaseKubelet())
	}
	return errors.Join(errs...)
}
