package node

import (
	"context"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/settings"
)

// This file lets go of one claim on the Node, and leaves there what other lists need.

// claim is a hold, or a drain's cordon.
type claim struct {
	placement
	kind claimKind
}

type claimKind int

const (
	// ofSettings is the hold of the settings in force. Lifting it makes AfterbootReady True.
	ofSettings claimKind = iota
	// ofPast is the hold of settings that have been replaced or removed. The conditions go with it.
	ofPast
	// ofDrain has no conditions.
	ofDrain
)

func (c drainCordon) claim() claim {
	return claim{placement{Kubernetes: c.Kubernetes, Confirmed: c.isConfirmed()}, ofDrain}
}

// lift takes a claim off the Node, and reports whether that has made AfterbootReady True.
// It makes no call if all must stay, so a list that is not the last needs no API server. The caller must hold callLock and the node lock.
func (k *Keeper) lift(timeout time.Duration, c claim, others neighbours) (shownReady bool, err error) {
	shared := others.share(c.Kubernetes)
	if shared.Hold {
		others.handOver(c.placement)
	}
	if c.kind == ofPast {
		shared.NotReady = shared.NotReady || k.own.exists()
		shared.Ready = shared.Ready || k.readRecord().IsGated
	}
	if shared.Hold && (shared.NotReady || c.kind == ofDrain) {
		return false, nil
	}
	err = k.tryFor(timeout, c.Kubernetes, func(ctx context.Context, n Node) error {
		switch c.kind {
		case ofDrain:
			return n.Uncordon(ctx)
		case ofPast:
			return n.Remove(ctx, shared)
		default:
			return n.Release(ctx, shared)
		}
	})
	return err == nil && c.kind == ofSettings && !shared.NotReady, err
}

func (r *record) forget(c claim) {
	if c.kind == ofDrain {
		r.Cordon = drainCordon{}
		return
	}
	r.Holds = slices.DeleteFunc(r.Holds, func(p placement) bool { return p.is(c.Kubernetes) })
}

// claims reports whether the list wants the same thing on the Node as this hold. A machine has one Node, by whatever way.
func (r *record) claims(spec settings.Kubernetes) bool {
	if spec.Hold == settings.HoldCordon && r.Cordon.exists() {
		return true
	}
	return slices.ContainsFunc(r.Holds, func(p placement) bool { return p.Hold == spec.Hold && p.Taint == spec.Taint })
}

// isKeptFromRegistering reports whether a call has found no Node, and none can come until another list is done.
func isKeptFromRegistering(err error, others neighbours) bool {
	return kube.IsAbsent(err) && others.some(neighbour.keepsKubeletDown)
}
