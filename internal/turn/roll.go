package turn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/listname"
)

// ErrNoSuchHolder means that a name or an id does not stand for exactly one holder.
var ErrNoSuchHolder = errors.New("cannot release")

// Entry is a holder as a person sees it.
type Entry struct {
	Name   string        `json:"name"`
	ID     string        `json:"id"`
	List   listname.Name `json:"list"`
	State  State         `json:"state"`
	Change string        `json:"change"`
	Since  time.Time     `json:"since"`
	Heard  time.Time     `json:"lastHeard"`
}

// Roll is who has the turns, the earliest first.
type Roll struct {
	Store   string  `json:"store"`
	Holders []Entry `json:"holders"`
	// Released is the holder that has just been removed, if one has.
	Released *Entry `json:"released,omitempty"`
	// Lender is the other list of the machine whose store this is, if it is another's.
	Lender listname.Name `json:"ofList,omitempty"`
	// Further has the rolls of the further stores in which a list takes turns.
	Further []Roll `json:"furtherStores,omitempty"`
}

func (h Holder) entry(now time.Time) Entry {
	return Entry{Name: h.Name, ID: h.ID, List: h.listName(), State: h.State(now), Change: h.Change.String(), Since: h.Since.UTC(), Heard: h.Heard.UTC()}
}

func rollOf(s Store, all Holders, now time.Time) Roll {
	roll := Roll{Store: s.String(), Holders: []Entry{}}
	for _, h := range slices.SortedFunc(slices.Values(all), byAge) {
		roll.Holders = append(roll.Holders, h.entry(now))
	}
	return roll
}

// Distinct returns each store once, starting with a list's own, which may be nil.
func Distinct(own *Pool, others []Pool) (pools []Pool) {
	if own != nil {
		pools = append(pools, *own)
	}
	for _, other := range others {
		if !other.Address.isAmong(pools) {
			pools = append(pools, other)
		}
	}
	return pools
}

// List reads each of some stores once. There must be at least one.
func List(ctx context.Context, pools []Pool) (Roll, error) {
	return rollOfEach(ctx, pools, func(_ context.Context, s Store, v view) (Roll, error) { return rollOf(s, v.Holders, v.now), nil })
}

// Release is List, after it has removed the entries that one list has on the machine with this id or name.
// Those of other lists stay: they are other owners' changes.
func Release(ctx context.Context, pools []Pool, list listname.Name, vm string) (Roll, error) {
	var seen Holders
	_, err := rollOfEach(ctx, pools, func(_ context.Context, _ Store, v view) (Roll, error) {
		seen = append(seen, v.Holders...)
		return Roll{}, nil
	})
	if err != nil {
		return Roll{}, err
	}
	o, err := seen.ownerCalled(vm, list) // its name may differ from store to store
	if err != nil {
		return Roll{}, err
	}
	return rollOfEach(ctx, pools, func(ctx context.Context, s Store, v view) (Roll, error) {
		rest := v.Holders.without(o)
		roll := rollOf(s, rest, v.now)
		for _, h := range v.Holders { // the present entry is the last
			if h.owner() == o {
				roll.Released = new(h.entry(v.now))
			}
		}
		if roll.Released == nil {
			return roll, nil
		}
		return roll, v.replace(ctx, s, rest)
	})
}

func rollOfEach(ctx context.Context, pools []Pool, act func(context.Context, Store, view) (Roll, error)) (Roll, error) {
	rolls := make([]Roll, len(pools))
	for i, p := range pools {
		err := update(ctx, p.Store, endPause, func(ctx context.Context, v view) (err error) {
			rolls[i], err = act(ctx, p.Store, v)
			return err
		})
		if err != nil {
			return Roll{}, err
		}
		if p.Address.isBorrowed() {
			rolls[i].Lender = p.Address.Lender.List
		}
	}
	first := rolls[0]
	first.Further = rolls[1:]
	return first, nil
}

// All returns the roll of each store.
func (r Roll) All() []Roll { return append([]Roll{r}, r.Further...) }

// ownerCalled finds a list's holder, or says which other list has one on that machine.
func (all Holders) ownerCalled(vm string, list listname.Name) (owner, error) {
	h, err := all.called(vm)
	if err != nil {
		return owner{}, err
	}
	o := ownerOf(h.ID, list)
	if !slices.ContainsFunc(all, func(h Holder) bool { return h.owner() == o }) {
		return owner{}, fmt.Errorf("%w %q: it has no entry of list %q; for the one that it has, give --name %s", ErrNoSuchHolder, vm, list, h.listName())
	}
	return o, nil
}

// called finds a holder by its id, or else by its name, which a scale set can give out again.
func (all Holders) called(vm string) (Holder, error) {
	var named Holders
	var ids []string
	for _, h := range slices.Backward(all) { // a machine's present entry is its last
		if strings.EqualFold(h.ID, vm) {
			return h, nil
		}
		if strings.EqualFold(h.Name, vm) && !slices.Contains(ids, h.ID) {
			named = append(named, h)
			ids = append(ids, h.ID)
		}
	}
	slices.Sort(ids)
	switch len(named) {
	case 0:
		return Holder{}, fmt.Errorf("%w %q: no holder has that name or id; `afterboot turns` lists them", ErrNoSuchHolder, vm)
	case 1:
		return named[0], nil
	}
	return Holder{}, fmt.Errorf("%w %q: %d holders have that name; give one's id: %s", ErrNoSuchHolder, vm, len(named), strings.Join(ids, ", "))
}
