package turn

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
)

// Take makes one try, and returns nil if the list has every turn that it needs, as it has if it needs none.
// Any error but one of the local state is a *failure.Error with the code TurnPending or TurnsUnavailable.
func (k *Keeper) Take(ctx context.Context, change Change, need Need) error {
	err := k.take(ctx, change, need)
	if t, ok := errors.AsType[*trouble](err); ok {
		return t.why
	}
	return err
}

// Await is Take, until it succeeds or ctx ends. Blocked hears why before each pause.
func (k *Keeper) Await(ctx context.Context, change Change, need Need, blocked func(*failure.Error)) error {
	return persist(ctx, blocked, func() error { return k.take(ctx, change, need) })
}

// take gets all the turns or none. A list that waits has no live entry, so no two can wait for each other.
// And as all go through the stores in one order, of two that race one gets through.
func (k *Keeper) take(ctx context.Context, change Change, need Need) error {
	pools := k.pools(ctx, need)
	refusing, err := k.firstFull(ctx, pools, change)
	if err == nil {
		refusing, err = k.bidForEach(ctx, pools, change)
	}
	if err != nil {
		return cmp.Or(k.holdNoneBesides(ctx, refusing.Address), refusing.explain(err))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.granted = append(k.granted, pools...)
	return nil
}

// firstFull looks at the later stores before any is written to, so that a machine which waits only reads.
func (k *Keeper) firstFull(ctx context.Context, pools []Pool, change Change) (Pool, error) {
	for i, p := range pools {
		if i == 0 || k.claimAt(p.Address).holds(change) {
			continue
		}
		onlyLook := func(context.Context, Store, view, Holder) error { return nil }
		if err := k.alone(ctx, func() error { return k.ask(ctx, p, change, onlyLook) }); err != nil {
			return p, err
		}
	}
	return Pool{}, nil
}

// bidForEach stops at the first store that gives no turn.
func (k *Keeper) bidForEach(ctx context.Context, pools []Pool, change Change) (Pool, error) {
	for _, p := range pools {
		err := k.alone(ctx, func() error { return k.bidFor(ctx, p, change) })
		// The store may be the control plane that this machine has just rebooted.
		stillHolds := isDown(err) && k.claimAt(p.Address).holds(change)
		if err != nil && !stillHolds {
			return p, err
		}
	}
	return Pool{}, nil
}

// bidFor takes a turn or renews it.
func (k *Keeper) bidFor(ctx context.Context, p Pool, change Change) error {
	asked := time.Now()
	return k.ask(ctx, p, change, func(ctx context.Context, s Store, v view, entry Holder) error {
		c := claim{Address: p.Address, Limit: p.Limit, Change: entry.Change}
		if err := k.enter(ctx, s, v, entry, c); err != nil {
			return err
		}
		c.Known = held
		c.Renewed = asked.Add(entry.Heard.Sub(v.now))
		return k.note(c)
	})
}

// ask calls accept with the entry that a store grants, if it grants one.
func (k *Keeper) ask(ctx context.Context, p Pool, change Change, accept func(context.Context, Store, view, Holder) error) error {
	s := k.storeAt(ctx, p.Address)
	if k.firstAsked.IsZero() {
		k.firstAsked = time.Now()
	}
	b := bid{owner: k.owner(), change: change, limit: p.Limit, justCame: time.Since(k.firstAsked) < headStart, borrows: p.Address.isBorrowed()}
	var looks int
	return update(ctx, s, bidPause, func(ctx context.Context, v view) error {
		looks++
		if entry, granted := v.Holders.admit(b, v.now); granted {
			return accept(ctx, s, v, entry)
		}
		if err := k.standAside(ctx, s, v, p.Address); err != nil {
			return err
		}
		lostARace := looks > 1 // which shows that many are asking
		return &trouble{why: pending(v.Holders, b, v.now), throttled: lostARace}
	})
}

// enter puts this list's entry into the store, unless it is there.
func (k *Keeper) enter(ctx context.Context, s Store, v view, entry Holder, c claim) error {
	own, _ := v.Holders.find(k.owner())
	if reflect.DeepEqual(own, entry) {
		return nil
	}
	if entry.Name == "" {
		entry.Name = plain(s.Name(ctx))
	}
	before, hadClaim := k.read().Claims[c.Address.key()]
	isRenewal := before.Known == held && before.Change.Same(entry.Change) && own.Since.Equal(entry.Since)
	if isRenewal {
		return v.replace(ctx, s, v.Holders.with(entry))
	}
	if err := k.noteAs(c, unsure); err != nil {
		return err
	}
	err := v.replace(ctx, s, v.Holders.with(entry))
	mayHaveLanded := err == nil || isDown(err)
	if mayHaveLanded || before.Known == held {
		return err
	}
	// A machine that has only been refused has nothing to settle, even with a store that will never let it write.
	if hadClaim {
		return cmp.Or(k.note(before), err)
	}
	return cmp.Or(k.forget(c.Address), err)
}

// standAside is for a list that a store has refused. It ends a live turn that the list has there for another change,
// or two such machines could wait for each other for ever.
func (k *Keeper) standAside(ctx context.Context, s Store, v view, a Address) error {
	own, found := v.Holders.find(k.owner())
	if found && own.State(v.now) == Live {
		if err := k.noteAs(claim{Address: a, Change: own.Change}, unsure); err != nil {
			return err
		}
		return k.stop(ctx, s, v, k.claimAt(a))
	}
	if c := k.claimAt(a); c.Known == held {
		return k.noteAs(c, unsure) // it has fallen silent or been released, and others have the turns now
	}
	return nil
}

// holdNoneBesides frees the turns in all stores but the one that has refused. Its error is one of the local state:
// a store that is in the way is asked again at the next try.
func (k *Keeper) holdNoneBesides(ctx context.Context, refusing Address) error {
	for _, c := range k.claims() {
		mayBeLive := k.isKeptUp(c) && (c.Known == held || c.Known == unsure)
		if !mayBeLive || c.Address.key() == refusing.key() {
			continue
		}
		err := k.alone(ctx, func() error { return k.settle(ctx, c.Address, k.pause) })
		if err != nil && !failure.Has(err, failure.TurnsUnavailable) {
			return err
		}
	}
	return nil
}

// pause gives back a turn that has not been used. One that has leaves an entry, so that no further machine begins the change.
func (k *Keeper) pause(ctx context.Context, s Store, v view, c claim) error {
	if !c.Used {
		return k.stop(ctx, s, v, c)
	}
	if err := v.replace(ctx, s, v.Holders.pause(k.owner(), v.now)); err != nil {
		return err
	}
	return k.noteAs(c, paused)
}
