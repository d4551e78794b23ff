package turn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/afterboot/afterboot/internal/failure"
)

// maxFormerTries is for a store that is down and that the settings no longer name. It may be gone for good.
const maxFormerTries = 10

// Succeed gives the turn back, in every store that may have one, after a success at this change. It goes on until that is done or ctx ends.
func (k *Keeper) Succeed(ctx context.Context, change Change, blocked func(*failure.Error)) error {
	err := k.save(func(r *record) {
		for key, c := range r.Claims {
			c.Used = c.Used && !c.Change.Same(change)
			r.Claims[key] = c
		}
	})
	if err != nil {
		return err
	}
	return k.settleAll(ctx, k.claims(), blocked, func(ctx context.Context, s Store, v view, c claim) error {
		return k.giveBack(ctx, s, v, c, v.Holders.succeed(k.owner(), change, v.now))
	})
}

// Stop ends the turn of a change that has not succeeded: it is marked as failed, or given back if it was never used.
// It goes on until that is done or ctx ends.
func (k *Keeper) Stop(ctx context.Context, blocked func(*failure.Error)) error {
	unsettled := slices.DeleteFunc(k.claims(), func(c claim) bool { return c.Known == marked })
	return k.settleAll(ctx, unsettled, blocked, k.stop)
}

// GiveBackUnused is Stop for a change that is only paused. A turn that has been used stays as it is.
func (k *Keeper) GiveBackUnused(ctx context.Context) error {
	unused := slices.DeleteFunc(k.claims(), func(c claim) bool { return c.Used || c.Known == marked })
	return k.settleAll(ctx, unused, func(*failure.Error) {}, k.stop)
}

// Remove makes one try at giving every turn back, for a list that is being removed.
func Remove(ctx context.Context, config Config) error {
	k, err := load(config)
	if err != nil {
		return err
	}
	defer k.Close()
	var all error
	for _, c := range k.claims() {
		s := k.storeAt(ctx, c.Address)
		// Nothing is noted: the record is about to go, and its disk may be full.
		err := update(ctx, s, endPause, func(ctx context.Context, v view) error {
			return v.replace(ctx, s, v.Holders.leave(k.owner(), Change{}, v.now))
		})
		if err != nil {
			all = errors.Join(all, errors.New(k.leftBehind(err)))
		}
	}
	return all
}

// claims has the wanted store's first, since others are waiting there.
func (k *Keeper) claims() []claim {
	claims := slices.Collect(maps.Values(k.read().Claims))
	if i := slices.IndexFunc(claims, func(c claim) bool { return k.isWanted(c.Address) }); i > 0 {
		slices.Reverse(claims[:i+1])
	}
	return claims
}

// ending writes the end of a turn. It writes even if there is no entry:
// an earlier write that got no answer may still be on its way, and must find the document changed.
type ending func(context.Context, Store, view, claim) error

func (k *Keeper) settleAll(ctx context.Context, claims []claim, blocked func(*failure.Error), end ending) error {
	for _, c := range claims {
		var tries int
		err := persist(ctx, blocked, func() error {
			tries++
			err := k.alone(ctx, func() error { return k.settle(ctx, c.Address, end) })
			isFormerTrouble := failure.Has(err, failure.TurnsUnavailable) && !k.isNamed(ctx, c.Address)
			worthAnotherTry := isDown(err) && tries < maxFormerTries
			if !isFormerTrouble || worthAnotherTry || ctx.Err() != nil {
				return err
			}
			k.warn(k.leftBehind(err))
			return k.forget(c.Address)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (k *Keeper) leftBehind(err error) string {
	return fmt.Sprintf("this machine's turn may be left behind (free it with `afterboot turns --release %s`): %v", k.VM, err)
}

// settle is one try at ending a turn.
func (k *Keeper) settle(ctx context.Context, a Address, end ending) error {
	c, found := k.read().Claims[a.key()]
	if !found {
		return nil
	}
	if err := k.noteAs(c, unsure); err != nil { // no renewal may follow, even if the store is down
		return err
	}
	s := k.storeAt(ctx, a)
	return update(ctx, s, endPause, func(ctx context.Context, v view) error { return end(ctx, s, v, c) })
}

func (k *Keeper) giveBack(ctx context.Context, s Store, v view, c claim, rest Holders) error {
	if err := v.replace(ctx, s, rest); err != nil {
		return err
	}
	return k.forget(c.Address)
}

func (k *Keeper) stop(ctx context.Context, s Store, v view, c claim) error {
	lenderHasLeft := c.Address.isBorrowed() && !k.isNamed(ctx, c.Address)
	if !c.Used || lenderHasLeft {
		return k.giveBack(ctx, s, v, c, v.Holders.leave(k.owner(), c.Change, v.now))
	}
	lost := Holder{ID: k.VM, List: k.owner().list, Name: plain(s.Name(ctx)), Change: c.Change}
	if err := v.replace(ctx, s, v.Holders.fail(lost, v.now)); err != nil {
		return err
	}
	return k.noteAs(c, marked)
}
