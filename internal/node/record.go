package node

import (
	"reflect"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
)

const recordName = "hold"

type record struct {
	lasting
	// Holds are noted before they are placed. There are several if settings changed while the node was held.
	Holds  []placement `json:"holds,omitempty"`
	Cordon drainCordon `json:"drainCordon,omitzero"`
	// FoundServing says that the node was in service before this list released it.
	FoundServing bool `json:"foundServing,omitempty"`
	// NewSince is when the node was judged new.
	NewSince time.Time `json:"newSince,omitzero"`
	// Cleared says that the pods which beat the hold have had their time. Stayed is the warning about those that were left.
	Cleared bool   `json:"cleared,omitempty"`
	Stayed  string `json:"stayed,omitempty"`
	// Undrained is the warning about the pods that a drain has left. The final status comes in a later boot.
	Undrained string `json:"undrained,omitempty"`
	// MustBeReady says that success waits for a Ready Node: it was Ready before its turn, or was drained while serving.
	MustBeReady bool `json:"mustBeReady,omitempty"`
}

// lasting is the part of a record that outlasts a release.
type lasting struct {
	// ReleasedIn is the latest request that put the node into service, or began to.
	ReleasedIn int `json:"releasedIn,omitempty"`
	// NeverHeld says that it had no kubernetes key, and found the node new. Its success then says nothing to other lists.
	NeverHeld bool `json:"neverHeld,omitempty"`
	// DoneIn is the latest request that ended while another list held the new node.
	DoneIn int `json:"doneIn,omitempty"`
	// AwaitsNode says that the hold is still to be lifted from a Node which another list has kept from registering.
	AwaitsNode bool `json:"awaitsNode,omitempty"`
	// ImageHoldSince is when a list first found the kubelet held by the image.
	ImageHoldSince time.Time `json:"imageHoldSince,omitzero"`
	// ShownReady says that the Node has been given AfterbootReady=True.
	ShownReady bool `json:"shownReady,omitempty"`
	// IsGated says that a list which has been removed held by that condition, so a readiness rule may still want it.
	IsGated bool `json:"isGated,omitempty"`
	// HealthShownBy is the way by which the Node may have been given AfterbootHealthy. Settings that drop the kubernetes key need it.
	HealthShownBy *settings.Kubernetes `json:"healthShownBy,omitempty"`
	// Health is this list's part in that condition.
	Health *report.Health `json:"health,omitempty"`
}

type placement struct {
	settings.Kubernetes
	// Confirmed says that the API server has taken it.
	Confirmed bool `json:"confirmed,omitempty"`
	// KubeletLetGo says that only the condition is left of a kubelet's hold.
	KubeletLetGo bool `json:"kubeletLetGo,omitempty"`
}

func (p placement) isConfirmed() bool  { return p.Confirmed }
func (p placement) holdsKubelet() bool { return p.Hold == settings.HoldKubelet && !p.KubeletLetGo }
func (p placement) isLetGo() bool      { return p.KubeletLetGo }

// isInForce reports whether the hold has been placed. The kubelet's needs no API server.
func (p placement) isInForce() bool { return p.Confirmed || p.Hold == settings.HoldKubelet }

// is reports whether this is the hold that a kubernetes key asks for. The way to the Node may have changed.
func (p placement) is(spec settings.Kubernetes) bool {
	return p.Hold == spec.Hold && p.NodeName == spec.NodeName && p.Taint == spec.Taint
}

// drainCordon is the cordon that a drain places.
type drainCordon struct {
	settings.Kubernetes
	Stage cordonStage `json:"stage"`
}

// cordonStage is how far a drain has got with its cordon. The numbers are stored.
type cordonStage int

const (
	noCordon cordonStage = iota
	// cordonNoted may or may not be on the Node.
	cordonNoted
	// cordonConfirmed has been taken by the API server.
	cordonConfirmed
	// cordonKept stays until the release, since a drain has come to its end.
	cordonKept
)

func (c drainCordon) exists() bool      { return c.Stage != noCordon }
func (c drainCordon) isConfirmed() bool { return c.Stage >= cordonConfirmed }

// reach never goes back: a second drain leaves the cordon of the first as it is.
func (c *drainCordon) reach(stage cordonStage) { c.Stage = max(c.Stage, stage) }

func (r *record) isServing() bool { return r.ReleasedIn != 0 || r.FoundServing }

// isServingForAll reports whether other lists may go by that.
func (r *record) isServingForAll() bool { return r.FoundServing || (r.isServing() && !r.NeverHeld) }

// isOverruledBy reports whether another list holds as new a node on which this one has merely succeeded.
func (r *record) isOverruledBy(others neighbours) bool {
	return r.isServing() && !r.isServingForAll() && others.some(neighbour.isHeldAsNew)
}

func (r *record) takeReleaseBack() {
	r.DoneIn = r.ReleasedIn
	r.ReleasedIn = 0
	r.NeverHeld = false
}

// isDoneWith reports whether the request has come to its release, so that a pass for it is one of a later boot.
func (r *record) isDoneWith(request int) bool {
	return request != 0 && (r.ReleasedIn == request || r.DoneIn == request)
}

// isHeldAsNew reports whether this list has kept pods off the node, by a hold or a drain, since it judged it new.
func (r *record) isHeldAsNew() bool {
	keepsPodsOff := r.isHeld() || r.Cordon.isConfirmed()
	return keepsPodsOff && !r.isServing() && !r.NewSince.IsZero()
}

// wantsHold also counts a hold that is still to be placed.
func (r *record) wantsHold() bool {
	return slices.ContainsFunc(r.Holds, func(p placement) bool { return !p.isLetGo() })
}

func (r *record) hasLetKubeletGo() bool {
	return r.DoneIn != 0 || slices.ContainsFunc(r.Holds, placement.isLetGo)
}

func (r *record) showsHealth() bool { return r.HealthShownBy != nil }

// hasConfirmedClaim reports whether the API server has taken a hold or a cordon which has not been lifted.
func (r *record) hasConfirmedClaim() bool {
	return slices.ContainsFunc(r.Holds, placement.isConfirmed) || r.Cordon.isConfirmed()
}

// isHeld reports whether a hold is in force. A drain's cordon is not one.
func (r *record) isHeld() bool { return slices.ContainsFunc(r.Holds, placement.isInForce) }

func (r *record) holdsKubelet() bool { return slices.ContainsFunc(r.Holds, placement.holdsKubelet) }

func (r *record) hasAnythingToLift() bool { return len(r.Holds) > 0 || r.Cordon.exists() }

func (r *record) isConfirmed(spec settings.Kubernetes) bool {
	return slices.ContainsFunc(r.Holds, func(p placement) bool { return p.is(spec) && p.Confirmed })
}

// holdFor returns the placement of a kubernetes key, which it adds if need be.
func (r *record) holdFor(spec settings.Kubernetes) *placement {
	i := slices.IndexFunc(r.Holds, func(p placement) bool { return p.is(spec) })
	if i < 0 {
		i = len(r.Holds)
		r.Holds = append(r.Holds, placement{})
	}
	r.Holds[i].Kubernetes = spec
	return &r.Holds[i]
}

// Carry returns a function that writes what a store knows of the node into another, or nil if it knows nothing.
func Carry(from *store.Store) func(*store.Store) error {
	r, _ := store.Load[record](from, recordName) // what is damaged is not known
	if !r.hasAnythingToLift() && !r.isServing() && !r.showsHealth() && !r.IsGated {
		return nil
	}
	if r.ReleasedIn != 0 {
		r.ReleasedIn = -1 // its numbers start over
	}
	r.DoneIn = 0
	return func(to *store.Store) error { return store.SaveLocked(to, recordName, r) }
}

func (k *Keeper) readRecord() *record {
	k.mu.Lock()
	defer k.mu.Unlock()
	return new(k.record)
}

func (k *Keeper) remember(r record) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.record = r
}

// editRecord reads the record afresh, since an early hold has a Keeper of its own, and other lists leave things in it.
func (k *Keeper) editRecord(edit func(*record)) error {
	return k.Store.Locked(func() error {
		edited, err := editStored(k.Store, edit)
		if err == nil {
			k.remember(edited)
		}
		return err
	})
}

// editStored saves a record as edit leaves it, if that differs. The caller must have the store's lock.
func editStored(s *store.Store, edit func(*record)) (record, error) {
	stored, err := store.Load[record](s, recordName)
	if err != nil {
		return stored, err
	}
	next := stored
	next.Holds = slices.Clone(stored.Holds)
	edit(&next)
	if reflect.DeepEqual(next, stored) {
		return next, nil
	}
	return next, store.SaveLocked(s, recordName, next)
}
