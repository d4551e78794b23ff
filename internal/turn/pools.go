package turn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/afterboot/afterboot/internal/listname"
)

// This file tells in which stores a list needs a turn, on a machine that has several lists.

// Pool is a store in which the machine takes turns, with its limit.
type Pool struct {
	Address Address
	Limit   int
	// Store is the way to another list's store, which that list's settings give. The Keeper does not close it.
	Store Store
	// IsGuess says that only the public section of those settings is known.
	IsGuess bool
	// limitedBy is the other list whose maxUnavailable the limit is, if it is another's.
	limitedBy listname.Name
}

// Need says which turns a list asks for.
type Need struct {
	// Own is a turn in the store that the list's own settings name.
	Own bool
	// Outage adds one in the store of each other list that the machine serves, since it is about to go out of service.
	Outage bool
}

// poolsFor returns a pool for each store that is needed. Every machine has them in the same order.
// Where several lists name one store, the lowest limit holds. It holds from a list's first step,
// or more machines could begin a change than may then reboot for it, and each would count against the others.
func poolsFor(need Need, own *Pool, others []Pool) (pools []Pool) {
	if need.Own && own != nil {
		pools = append(pools, *own)
	}
	for _, other := range others {
		other.limitedBy = other.Address.Lender.List
		at := slices.IndexFunc(pools, other.Address.namesStoreOf)
		switch {
		case at < 0 && need.Outage:
			pools = append(pools, other)
		case at >= 0 && other.Limit < pools[at].Limit:
			pools[at].Limit = other.Limit
			pools[at].limitedBy = other.limitedBy
		}
	}
	slices.SortFunc(pools, func(a, b Pool) int { return cmp.Compare(a.Address.key(), b.Address.key()) })
	return pools
}

func (a Address) namesStoreOf(p Pool) bool { return a.key() == p.Address.key() }

// explain adds to a refusal whose rollout it comes from, if that is another list's.
func (p Pool) explain(err error) error {
	t, isRefusal := errors.AsType[*trouble](err)
	if !isRefusal || p.limitedBy == "" {
		return err
	}
	why := *t.why
	why.Cause = fmt.Sprintf("the rollout of list %q covers this machine, and %s", p.limitedBy, why.Cause)
	named := *t
	named.why = &why
	return &named
}

func (k *Keeper) pools(ctx context.Context, need Need) []Pool {
	var own *Pool
	if k.Wanted != nil {
		own = &Pool{Address: *k.Wanted, Limit: k.Limit}
	}
	return poolsFor(need, own, k.others(ctx))
}

// others prefers to a guess the way that was recorded with a turn. Such a pool has no Store.
func (k *Keeper) others(ctx context.Context) []Pool {
	if k.Others == nil {
		return nil
	}
	pools := slices.Clone(k.Others(ctx))
	for i, p := range pools {
		if recorded := k.claimAt(p.Address).Address; p.IsGuess && recorded.isBorrowed() {
			pools[i] = Pool{Address: recorded, Limit: p.Limit}
		}
	}
	return pools
}

// othersPool finds a store among those of the other lists.
func (k *Keeper) othersPool(ctx context.Context, a Address) (p Pool, found bool) {
	others := k.others(ctx)
	if at := slices.IndexFunc(others, a.namesStoreOf); at >= 0 {
		return others[at], true
	}
	return Pool{}, false
}

// isNamed reports whether any list's present settings have the machine take turns in a store.
func (k *Keeper) isNamed(ctx context.Context, a Address) bool {
	if k.isWanted(a) {
		return true
	}
	_, found := k.othersPool(ctx, a)
	return found
}

// storeAt goes the way of the present settings that name the store, or else the way that was recorded. It is for a try that is alone.
func (k *Keeper) storeAt(ctx context.Context, a Address) Store {
	if k.isWanted(a) {
		a = *k.Wanted
	} else if p, found := k.othersPool(ctx, a); found && p.Store != nil {
		return p.Store
	}
	if k.stores[a.key()] == nil {
		k.stores[a.key()] = k.Connect(a)
	}
	return k.stores[a.key()]
}

// LacksOthers reports whether the machine serves another list in whose store this pass has no turn.
func (k *Keeper) LacksOthers(ctx context.Context) bool {
	others := k.others(ctx)
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.ContainsFunc(others, func(p Pool) bool {
		return !p.Address.isAmong(k.granted) || k.record.Claims[p.Address.key()].Known != held
	})
}

func (a Address) isAmong(pools []Pool) bool { return slices.ContainsFunc(pools, a.namesStoreOf) }
