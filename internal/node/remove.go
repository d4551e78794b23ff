package node

import (
	"errors"
	"fmt"
	"slices"

	"github.com/afterboot/afterboot/settings"
)

// Remove takes the list's holds, its drain's cordon and its conditions off the Node, but for what other lists need.
// It tries each once, as a removal cannot wait.
func (k *Keeper) Remove() error {
	defer k.lockCalls()()
	return k.withNeighbours(func(others neighbours) error {
		r := k.readRecord()
		k.leaveStanding(r, others)
		var errs []error
		for _, c := range slices.Concat(k.claimsLeftToIt(r, others), k.claimsToRemove(r)) {
			if _, err := k.lift(tryTimeout, c, others); err != nil && c.Confirmed {
				errs = append(errs, fmt.Errorf("cannot lift the %s hold, so do that with kubectl: %s", c.Hold, err.Error()))
			}
		}
		if r.showsHealth() && (k.Wanted == nil || len(others) > 0) { // otherwise it has gone with the hold
			_ = k.showWorst(*r.HealthShownBy, others.outcomes(), others) // it keeps no pod off
		}
		if k.Machine.KubeletHeld() && !others.some(neighbour.keepsKubeletDown) {
			errs = append(errs, k.releaseKubelet())
		}
		if len(others) > 0 { // one of which may finish before this list's state is gone
			_ = k.editRecord(func(r *record) { *r = record{} }) // a full disk must not keep a removal from freeing it
		}
		return errors.Join(errs...)
	})
}

// claimsLeftToIt is for a list whose own hold has never reached the Node. Others may have left AfterbootReady False for it all the same.
func (k *Keeper) claimsLeftToIt(r *record, others neighbours) []claim {
	hasReachedNode := slices.ContainsFunc(r.Holds, placement.isConfirmed)
	wasAlone := len(others) == 0 && !r.Cordon.exists()
	if len(r.Holds) == 0 || hasReachedNode || wasAlone {
		return nil
	}
	way := k.chooseWay(r, others)
	way.Hold = settings.HoldCordon
	return []claim{{placement{Kubernetes: way}, ofPast}}
}

func (k *Keeper) claimsToRemove(r *record) (claims []claim) {
	if r.Cordon.exists() {
		claims = append(claims, r.Cordon.claim())
	}
	for _, p := range r.Holds {
		claims = append(claims, claim{p, ofPast})
	}
	if k.Wanted != nil && len(r.Holds) == 0 { // for the conditions
		claims = append(claims, claim{placement{Kubernetes: *k.Wanted}, ofPast})
	}
	return claims
}

// leaveStanding tells the other lists what would be lost with this one's record.
func (k *Keeper) leaveStanding(r *record, others neighbours) {
	releases := r.isHeld() && !others.some(neighbour.isHoldingNew)
	isServing := r.isServingForAll() || releases
	isGate := func(c claim) bool { return c.Hold == settings.HoldCondition }
	isGated := r.IsGated || slices.ContainsFunc(k.claimsToRemove(r), isGate)
	for _, n := range others {
		n.bequeath(func(heir *record) {
			heir.IsGated = heir.IsGated || isGated
			if isServing && !n.isHoldingNew() {
				heir.FoundServing = true
			}
		})
	}
}

// RemoveUnrecorded is Remove for a list whose state is missing or damaged. The kubelet's is the one hold that needs no record.
func RemoveUnrecorded(c Config) error {
	if !c.Machine.KubeletHeld() {
		return nil
	}
	return c.Place.Home.NodeLocked(func() error {
		if c.readNeighbours(&record{}).some(neighbour.keepsKubeletDown) {
			return nil
		}
		_, err := c.Machine.ReleaseKubelet()
		return err
	})
}
