package node

import (
	"cmp"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
)

// This file has what one list knows of the others on its node.
//
// Each list notes its holds and its drain's cordon, together its claims, in a record of its own. Noting a claim is one move
// under the node lock. So is letting go of one: see who else has it, lift it if nobody does, and forget it.
// Whichever list lets go last therefore lifts it, and a crash only has the move made again.

// neighbour is another list on this machine.
type neighbour struct {
	*record
	store *store.Store
	queue lifecycle.Queue
	// hasImageHold says that the image holds the kubelet for this list's first settings.
	hasImageHold bool
}

// key returns the kubernetes key of its settings in force, or nil.
func (n neighbour) key() *settings.Kubernetes {
	return cmp.Or(n.queue.Current, &lifecycle.Record{}).Kubernetes
}

func (n neighbour) keepsKubeletDown() bool { return n.hasImageHold || n.holdsKubelet() }

// isHoldingNew also counts a hold that is still to be placed.
func (n neighbour) isHoldingNew() bool {
	return n.hasImageHold || (n.wantsHold() && !n.isServing())
}

func (n neighbour) keepsPodsOff() bool {
	return n.hasImageHold || n.wantsHold() || n.Cordon.isConfirmed()
}

func (n neighbour) showsConditions() bool { return n.key() != nil || n.showsHealth() }

type neighbours []neighbour

// readNeighbours leaves out a list whose state is damaged: nothing would ever lift what was left to it.
func (c Config) readNeighbours(own *record) (others neighbours) {
	for _, s := range c.Place.OpenOthers(c.VM) {
		r, recordErr := store.Load[record](s, recordName)
		q, queueErr := s.Queue()
		if recordErr == nil && queueErr == nil {
			others = append(others, neighbour{record: &r, store: s, queue: q})
		}
	}
	since := c.imageHoldSince(own, others)
	for i, n := range others {
		others[i].hasImageHold = !since.IsZero() && n.awaitsFirstSettings(time.Since(since))
	}
	return others
}

// survey reads the neighbours, and this list's record afresh, since a neighbour may have left something in it.
func (k *Keeper) survey() (others neighbours, err error) {
	err = k.Store.Locked(func() error { // `afterboot clean` has a list without its record for a moment
		own, err := store.Load[record](k.Store, recordName)
		if err != nil {
			return err
		}
		others = k.readNeighbours(&own)
		k.remember(own)
		return nil
	})
	return others, err
}

// withNeighbours calls fn while no other list notes a claim or lets go of one. The node lock comes after callLock.
func (k *Keeper) withNeighbours(fn func(neighbours) error) error {
	return k.Place.Home.NodeLocked(func() error {
		others, err := k.survey()
		if err != nil {
			return err
		}
		k.noteImageHold(others)
		return fn(others)
	})
}

func (all neighbours) some(is func(neighbour) bool) bool { return slices.ContainsFunc(all, is) }

func (all neighbours) names(is func(neighbour) bool) (names []listname.Name) {
	for _, n := range all {
		if is(n) {
			names = append(names, n.store.Name)
		}
	}
	return names
}

// haveReleased reports whether the other lists know the node to be in service.
func (all neighbours) haveReleased() bool {
	return all.some(neighbour.isServingForAll) && !all.some(neighbour.isHeldAsNew)
}

// share says what must stay on the Node when this list lets go of a hold.
func (all neighbours) share(spec settings.Kubernetes) kube.Shared {
	shared := kube.Shared{
		Hold:     all.some(func(n neighbour) bool { return n.claims(spec) }),
		NotReady: all.some(func(n neighbour) bool { return len(n.Holds) > 0 }),
		Ready:    all.some(neighbour.showsConditions),
		Health:   all.some(neighbour.showsHealth),
	}
	if spec.Hold == settings.HoldCondition || spec.Hold == settings.HoldKubelet { // which put nothing else on the Node
		shared.Hold = shared.NotReady
	}
	return shared
}

// handOver tells the lists that have yet to place this same hold that it is on the Node.
// Their own way to the Node may never work, so a cordon comes with the way by which it was placed.
func (all neighbours) handOver(p placement) {
	for _, n := range all {
		if !p.Confirmed || !n.claims(p.Kubernetes) || n.isHeld() {
			continue
		}
		n.bequeath(func(r *record) {
			if p.Hold == settings.HoldCordon && !r.Cordon.exists() {
				r.Cordon = drainCordon{Kubernetes: p.Kubernetes, Stage: cordonKept}
			}
			for i, own := range r.Holds {
				isSameTaint := p.Hold == settings.HoldTaint && own.Taint == p.Taint
				r.Holds[i].Confirmed = own.Confirmed || isSameTaint
			}
		})
	}
}

// bequeath edits the neighbour's record. One list's trouble with its state stops no other.
func (n neighbour) bequeath(edit func(*record)) {
	_ = n.store.Locked(func() error {
		_, err := editStored(n.store, edit)
		return err
	})
}
