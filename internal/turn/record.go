package turn

import (
	"maps"
	"reflect"
	"time"

	"github.com/afterboot/afterboot/internal/store"
)

const recordName = "turn"

type record struct {
	// Claims has the stores that may have an entry of this machine, by their address's key.
	// There are several if the settings changed before an entry was given back.
	Claims map[string]claim `json:"claims,omitempty"`
}

// claim is what this machine knows of its entry in one store.
type claim struct {
	Address Address `json:"address"`
	Change  Change  `json:"change"`
	// Limit is the one by which the turn was granted.
	Limit int       `json:"limit,omitempty"`
	Known knowledge `json:"known"`
	// Used says that the change has been begun on this machine, and has not succeeded.
	Used bool `json:"used,omitempty"`
	// Renewed is when a held turn was last heard of, by this machine's clock. It counts only while the store is down.
	Renewed time.Time `json:"renewed,omitzero"`
}

type knowledge string

const (
	// unsure is noted before any write but a renewal, whose answer may be lost. It is also a turn that has been lost.
	unsure knowledge = "unsure"
	held   knowledge = "held"
	// paused is an entry that the store does not have as live, while the list waits for another store.
	paused knowledge = "paused"
	// marked is an entry that the store has as failed.
	marked knowledge = "marked"
)

// holds reports whether the claim is a turn for this change that others must still take for live.
func (c claim) holds(change Change) bool {
	age := time.Since(c.Renewed.Round(0)) // by the wall clock, which also runs while a VM is suspended
	isRecent := age >= 0 && age < silentAfter
	return c.Known == held && c.Change.Same(change) && isRecent
}

// IsRecorded reports whether a store of turns may have an entry of this machine.
func IsRecorded(s *store.Store) bool { return Carry(s) != nil }

// Carry returns a function that writes what a store knows of turns into another, or nil if it knows of none.
func Carry(from *store.Store) func(*store.Store) error {
	r, _ := store.Load[record](from, recordName) // what is damaged is not known
	if len(r.Claims) == 0 {
		return nil
	}
	return func(to *store.Store) error { return store.SaveLocked(to, recordName, r) }
}

func (k *Keeper) read() record {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.record
}

// claimAt is zero if there is none.
func (k *Keeper) claimAt(a Address) claim { return k.read().Claims[a.key()] }

// save writes the record as edit leaves it, if that differs.
func (k *Keeper) save(edit func(*record)) error {
	k.saving.Lock()
	defer k.saving.Unlock()
	before := k.read()
	next := record{Claims: map[string]claim{}}
	maps.Copy(next.Claims, before.Claims)
	edit(&next)
	sameClaims := maps.EqualFunc(next.Claims, before.Claims, func(a, b claim) bool { return reflect.DeepEqual(a, b) })
	if sameClaims {
		return nil
	}
	if err := store.Save(k.State, recordName, next); err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.record = next
	return nil
}

// note records a claim, which stays used for as long as it is for the same change.
func (k *Keeper) note(c claim) error {
	return k.save(func(r *record) {
		before := r.Claims[c.Address.key()]
		c.Used = c.Used || (before.Used && before.Change.Same(c.Change))
		r.Claims[c.Address.key()] = c
	})
}

// noteAs records what is now known of a claim.
func (k *Keeper) noteAs(c claim, known knowledge) error {
	return k.note(claim{Address: c.Address, Change: c.Change, Limit: c.Limit, Known: known})
}

func (k *Keeper) forget(a Address) error {
	return k.save(func(r *record) { delete(r.Claims, a.key()) })
}
