package node

import (
	"slices"

	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
)

type record struct {
	// Holds are noted before they are placed. There are several if settings changed while the node was held.
	Holds []placement `json:"holds,omitempty"`
	// ReleasedIn is the latest request that put the node into service, or began to.
	ReleasedIn int `json:"releasedIn,omitempty"`
}

type placement struct {
	settings.Kubernetes
	// Confirmed says that the API server has taken it.
	Confirmed bool `json:"confirmed,omitempty"`
}

func (p placement) holdsKubelet() bool { return p.Hold == settings.HoldKubelet }

// isInForce reports whether the hold has been placed. The kubelet's needs no API server.
func (p placement) isInForce() bool { return p.Confirmed || p.holdsKubelet() }

// Carry returns a function that writes what a store knows of the node into another, or nil if it knows nothing.
func Carry(from *store.Store) func(*store.Store) error {
	r, _ := store.Load[record](from, recordName) // what is damaged is not known
	if len(r.Holds) == 0 && r.ReleasedIn == 0 {
		return nil
	}
	if r.ReleasedIn != 0 {
		r.ReleasedIn = -1 // its numbers start over
	}
	return func(to *store.Store) error { return store.SaveLocked(to, recordName, r) }
}

// Serving reports whether this node has been put into service, and so may be running pods.
func Serving(s *store.Store) (bool, error) {
	r, err := store.Load[record](s, recordName)
	return r.ReleasedIn != 0, err
}

func (k *Keeper) read() record {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.record
}

// change saves the record as edit leaves it.
func (k *Keeper) change(edit func(*record)) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	next := k.record
	next.Holds = slices.Clone(next.Holds)
	edit(&next)
	if err := store.Save(k.Store, recordName, next); err != nil {
		return err
	}
	k.record = next
	return nil
}
