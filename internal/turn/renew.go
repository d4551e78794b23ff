package turn

import (
	"context"
	"errors"
	"slices"

	"github.com/afterboot/afterboot/internal/retry"
)

// isKeptUp reports whether a claim is renewed while it is held. One in a store that the list's own settings have left is not.
func (k *Keeper) isKeptUp(c claim) bool { return k.isWanted(c.Address) || c.Address.isBorrowed() }

func (k *Keeper) heldClaims() []claim {
	return slices.DeleteFunc(k.claims(), func(c claim) bool { return c.Known != held || !k.isKeptUp(c) })
}

// keepRenewing begins at once if it resumes a turn, which has not been heard of during a reboot.
func (k *Keeper) keepRenewing(ctx context.Context, resumes bool) {
	if !resumes {
		retry.Pause(ctx, renewEvery)
	}
	for ctx.Err() == nil {
		pause := renewEvery - renewEvery/10 + jittered(renewEvery/10)
		for _, c := range k.heldClaims() {
			if t, ok := errors.AsType[*trouble](k.renew(ctx, c.Address)); ok {
				pause = t.wait + jittered(renewEvery/4)
			}
		}
		retry.Pause(ctx, pause)
	}
}

// renew follows the rules for taking a turn, so that it revives no entry past the limit.
func (k *Keeper) renew(ctx context.Context, a Address) error {
	return k.alone(ctx, func() error {
		c := k.claimAt(a)
		if c.Known != held {
			return nil
		}
		p := Pool{Address: c.Address, Limit: c.Limit}
		if k.isWanted(a) && !c.Address.isBorrowed() {
			p = Pool{Address: *k.Wanted, Limit: min(k.Limit, c.Limit)}
		}
		return k.bidFor(ctx, p, c.Change)
	})
}
