// Package turn has machines take turns at an update: one compare-and-swap semaphore, over a blob or a ConfigMap.
//
// The rules are pure functions of the holders and the store's time. A Keeper applies them for one machine.
package turn

import (
	"cmp"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/listname"
)

const (
	renewEvery = time.Minute
	// silentAfter outlasts a slow reboot.
	silentAfter = 15 * time.Minute
	// headStart is how long other machines leave a new change to those that have failed, which are out of service already.
	headStart = time.Minute
	// pastKeptFor is how long a failure counts after its machine has moved on.
	pastKeptFor = 30 * 24 * time.Hour
)

// Holder is the entry of one list on one machine. Its times are the store's.
type Holder struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// List is the one whose change this is. It is empty for the default list.
	List   listname.Name `json:"list,omitempty"`
	Change Change        `json:"change"`
	Since  time.Time     `json:"since"`
	Heard  time.Time     `json:"heard"`
	Failed bool          `json:"failed,omitempty"`
	// Waits says that the change has been begun, and that the machine serves on until it has a turn in another store too.
	Waits bool `json:"waits,omitempty"`
	// MovedOn says that the machine has left this change since. The entry stays for the machines that still have it.
	MovedOn bool `json:"movedOn,omitempty"`
}

// owner is whose an entry is: a machine's id, and a list as in Holder.
type owner struct {
	id   string
	list listname.Name
}

func ownerOf(id string, list listname.Name) owner {
	if list == listname.Default {
		return owner{id: id}
	}
	return owner{id: id, list: list}
}

func (h Holder) owner() owner { return owner{id: h.ID, list: h.List} }

func (h Holder) listName() listname.Name { return cmp.Or(h.List, listname.Default) }

// State is how a holder stands. One that is not Live has stopped.
type State string

// The states of a holder.
const (
	Live    State = "live"
	Waiting State = "waiting"
	Silent  State = "silent"
	Failed  State = "failed"
	Past    State = "past"
)

// State returns how the holder stands at the store's time.
func (h Holder) State(now time.Time) State {
	switch {
	case h.MovedOn:
		return Past
	case h.Failed:
		return Failed
	case h.Waits:
		return Waiting
	case now.Sub(h.Heard) >= silentAfter:
		return Silent
	}
	return Live
}

// Holders are all the entries. An owner has at most one, besides those that are past. No method changes them in place.
type Holders []Holder

func (h Holder) isPresentOf(o owner) bool { return h.owner() == o && !h.MovedOn }

func (all Holders) find(o owner) (h Holder, found bool) {
	for _, h := range all {
		if h.isPresentOf(o) {
			return h, true
		}
	}
	return Holder{}, false
}

func (all Holders) except(drop func(Holder) bool) Holders {
	return slices.DeleteFunc(slices.Clone(all), drop)
}

// without drops all that is known of an owner.
func (all Holders) without(o owner) Holders {
	return all.except(func(h Holder) bool { return h.owner() == o })
}

// leave ends an owner's entry, as it goes on to the next change. If it had stopped at another,
// that becomes past: a fix reaches machines one by one, and the others must not take up the bad change meanwhile.
func (all Holders) leave(o owner, next Change, now time.Time) Holders {
	rest := all.except(func(h Holder) bool {
		hasExpired := h.MovedOn && now.Sub(h.Heard) >= pastKeptFor
		return h.isPresentOf(o) || hasExpired
	})
	own, found := all.find(o)
	if !found || own.State(now) == Live || own.Change.Same(next) {
		return rest
	}
	own.MovedOn = true
	own.Heard = now
	return append(rest.clear(o, own.Change), own)
}

// clear drops what an owner has against one change.
func (all Holders) clear(o owner, change Change) Holders {
	return all.except(func(h Holder) bool { return h.owner() == o && h.Change.Same(change) })
}

// succeed ends an owner's entry, and takes back its earlier failure at the same change.
func (all Holders) succeed(o owner, change Change, now time.Time) Holders {
	return all.leave(o, change, now).clear(o, change)
}

// with replaces an owner's entry, or adds it.
func (all Holders) with(entry Holder) Holders {
	return append(all.leave(entry.owner(), entry.Change, entry.Heard), entry)
}

// bid is a machine's wish for a turn.
type bid struct {
	owner
	change Change
	limit  int
	// justCame says that the machine has been asking for less than headStart.
	justCame bool
	// borrows says that the store is another list's, whose limit is only on machines that go out of service.
	borrows bool
}

// isAt reports whether an entry is for a bid's change. Two lists with the same steps are two changes.
func (h Holder) isAt(b bid) bool { return h.List == b.list && h.Change.Same(b.change) }

// against returns an entry for each other machine that counts against a bid.
func (all Holders) against(b bid, now time.Time) (counted Holders) {
	own, isHolder := all.find(b.owner)
	letsFailedGoFirst := b.justCame && !isHolder
	// A machine that another change has broken has nothing to lose, and a deleted one must not block its rollback.
	ignoresSilence := own.Failed && !own.Change.Same(b.change)
	seen := map[string]bool{b.id: true}
	for _, h := range all {
		state := h.State(now)
		isExcused := (ignoresSilence && !h.Failed) || (b.borrows && state == Waiting)
		stopsChange := h.isAt(b) && !isExcused
		goesFirst := state == Failed && h.List == b.list && letsFailedGoFirst
		counts := state == Live || stopsChange || goesFirst
		if counts && !seen[h.ID] {
			seen[h.ID] = true
			counted = append(counted, h)
		}
	}
	return counted
}

// admit returns the entry that a bid is granted, if it is. A new entry has no name yet.
func (all Holders) admit(b bid, now time.Time) (entry Holder, granted bool) {
	own, found := all.find(b.owner)
	keepsItsTurn := found && own.State(now) == Live && own.Change.Same(b.change)
	if keepsItsTurn {
		own.Change = own.Change.completedBy(b.change)
		if now.Sub(own.Heard) >= renewEvery/2 { // so that asking again and again costs no writes
			own.Heard = now
		}
		return own, true
	}
	if len(all.against(b, now)) >= b.limit {
		return Holder{}, false
	}
	return Holder{ID: b.id, List: b.list, Name: own.Name, Change: b.change, Since: now, Heard: now}, true
}

// pause marks an owner's live entry as waiting.
func (all Holders) pause(o owner, now time.Time) Holders {
	entry, found := all.find(o)
	if !found || entry.State(now) != Live {
		return all
	}
	entry.Waits = true
	entry.Heard = now
	return all.with(entry)
}

// fail marks an owner's entry as failed. If a person has released it meanwhile, lost takes its place:
// the machine has failed all the same, and that must count against its change.
func (all Holders) fail(lost Holder, now time.Time) Holders {
	entry, found := all.find(lost.owner())
	if !found {
		entry = lost
		entry.Since = now
	}
	entry.Failed = true
	entry.Waits = false
	entry.Heard = now
	return all.with(entry)
}
