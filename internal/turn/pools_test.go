package turn

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/settings"
)

var allTurns = Need{Own: true, Outage: true}

func ofAnotherList(h Holder) Holder {
	h.List = "edr"
	return h
}

func lent(list listname.Name, blob string, limit int, s Store) Pool {
	return Pool{Address: Address{Blob: blob, Lender: &Lender{List: list}}, Limit: limit, Store: s}
}

// beside gives a machine other lists.
func (m *machine) beside(pools ...Pool) {
	m.restart(func(c *Config) { c.Others = func(context.Context) []Pool { return pools } })
}

func TestWhoCountsAmongSeveralLists(t *testing.T) {
	waiting := holder("a", Live, bad)
	waiting.Waits = true
	for name, c := range map[string]struct {
		all     Holders
		bid     bid
		granted bool
	}{
		"a machine that is live for another list":   {Holders{ofAnotherList(holder("a", Live, fix))}, bid{limit: 1}, false},
		"counts once for two lists":                 {Holders{ofAnotherList(holder("a", Live, fix)), holder("a", Live, bad)}, bid{limit: 2}, true},
		"and not against itself":                    {Holders{ofAnotherList(holder("me", Live, fix))}, bid{limit: 1}, true},
		"whose other list's turn is not this one's": {Holders{ofAnotherList(holder("me", Live, bad)), holder("a", Failed, bad)}, bid{limit: 1}, false},
		"another list's failure at the same steps":  {Holders{ofAnotherList(holder("a", Failed, bad))}, bid{limit: 1, justCame: true}, true},
		"or its silence":                            {Holders{ofAnotherList(holder("a", Silent, bad))}, bid{limit: 1}, true},
		"one that waits keeps its change to few":    {Holders{waiting}, bid{limit: 1}, false},
		"but is not out of service":                 {Holders{waiting}, bid{limit: 1, borrows: true}, true},
		"a failure stops its change in any store":   {Holders{holder("a", Failed, bad)}, bid{limit: 1, borrows: true}, false},
	} {
		c.bid.id = "me"
		c.bid.change = bad
		if _, granted := c.all.admit(c.bid, noon); granted != c.granted {
			t.Errorf("%s: got %t", name, granted)
		}
	}
}

func TestNoEndOfOneListsTurnTouchesAnotherLists(t *testing.T) {
	theirs := ofAnotherList(holder("me", Live, bad))
	all, me := Holders{holder("me", Live, bad), theirs}, owner{id: "me"}
	for name, after := range map[string]Holders{
		"success": all.succeed(me, bad, noon), "failure": all.fail(Holder{ID: "me"}, noon), "pause": all.pause(me, noon),
		"removal": all.leave(me, Change{}, noon), "release": all.without(me),
	} {
		kept, _ := after.find(theirs.owner())
		own, _ := after.find(me)
		if kept.State(noon) != Live || own.State(noon) == Live || !after.areWhole() {
			t.Errorf("%s leaves %+v", name, after)
		}
	}
}

func TestWhichStoresAreAsked(t *testing.T) {
	own := &Pool{Address: Address{Blob: "m"}, Limit: 3}
	others := []Pool{lent("edr", "z", 5, nil), lent("gpu", "m", 2, nil), lent("log", "a", 1, nil), lent("web", "z", 4, nil)}
	for need, want := range map[Need]string{
		{}:             "",
		{Own: true}:    "m 2 gpu;",
		{Outage: true}: "a 1 log;m 2 gpu;z 4 web;",
		allTurns:       "a 1 log;m 2 gpu;z 4 web;",
	} {
		var got strings.Builder
		for _, p := range poolsFor(need, own, others) {
			fmt.Fprintf(&got, "%s %d %s;", p.Address.key(), p.Limit, p.limitedBy)
		}
		if got.String() != want {
			t.Errorf("%+v: got %q, want %q", need, &got, want)
		}
	}
}

func TestAListThatWaitsForOneStoreHoldsNoneAndOnlyReads(t *testing.T) {
	for _, blob := range []string{"before-main", "past-main"} {
		withTwo(t, func(t *testing.T, s *fakeStore, a, _ *machine) {
			theirs := &fakeStore{}
			busy := newMachine(t, "busy", 1, theirs)
			busy.begin(fix)
			a.beside(lent("edr", blob, 1, theirs))
			a.begin(bad)
			err := a.Take(t.Context(), bad, allTurns)
			if !failure.Has(err, failure.TurnPending) || !strings.Contains(err.Error(), `the rollout of list "edr"`) {
				t.Fatalf("got %v", err)
			}
			s.want(t, "a waiting bad")
			_, before := s.calls()
			_ = a.Await(within(t, time.Hour), bad, allTurns, ignore)
			if _, writes := s.calls(); writes != before {
				t.Errorf("an hour's wait took %d writes", writes-before)
			}

			busy.succeed()
			must(t, a.Take(t.Context(), bad, allTurns))
			time.Sleep(time.Hour)
			s.want(t, "a live bad")
			theirs.want(t, "a live bad")
			a.succeed()
			theirs.want(t, "")
		})
	}
}

func TestTheRecordedWayGoesBeforeAGuess(t *testing.T) {
	withTwo(t, func(t *testing.T, _ *fakeStore, a, _ *machine) {
		theirs := &fakeStore{}
		a.beside(lent("edr", "theirs", 1, theirs))
		must(t, a.Take(t.Context(), bad, Need{Outage: true}))
		guess := lent("edr", "theirs", 1, &fakeStore{readErr: errRefused})
		guess.IsGuess = true
		a.restart(func(c *Config) {
			c.Connect = func(Address) Store { return theirs }
			c.Others = func(context.Context) []Pool { return []Pool{guess} }
		})
		time.Sleep(time.Hour)
		theirs.want(t, "a live bad")
		a.succeedAt(bad)
		theirs.want(t, "")
	})
}

func TestAnotherListsProxyIsRecordedOnlyWithoutACredential(t *testing.T) {
	for proxy, isKept := range map[string]bool{"http://proxy:3128": true, "http://me:Pa55word@proxy:3128": false, "http://T0ken@proxy:3128": false} {
		recorded, err := json.Marshal(AddressLentBy("edr", &settings.Settings{Proxy: proxy, Rollout: &settings.Rollout{Blob: "b"}}))
		must(t, err)
		if strings.Contains(string(recorded), "proxy:3128") != isKept {
			t.Errorf("%s: got %s", proxy, recorded)
		}
	}
}

// slowStore lets others come between a read and its write.
type slowStore struct {
	*fakeStore
	delay time.Duration
}

func (s slowStore) Replace(ctx context.Context, tag string, content []byte) error {
	time.Sleep(s.delay)
	return s.fakeStore.Replace(ctx, tag, content)
}

// Each machine has one of three stores as its own and the rest as other lists', and some begin their change before they need those.
func TestMachinesThatNeedSeveralStoresAllFinishWithinEveryLimit(t *testing.T) {
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) {
			const size = 6
			random := rand.New(rand.NewPCG(seed, 0))
			stores := []*fakeStore{{}, {}, {}}
			limits := []int{1 + random.IntN(3), 1 + random.IntN(3), 1 + random.IntN(3)}
			out := make(chan int, 2*size)
			for i := range size {
				var pools []Pool
				for _, at := range random.Perm(len(stores)) {
					pools = append(pools, lent("edr", fmt.Sprint(at), limits[at], slowStore{stores[at], time.Duration(random.IntN(900)) * time.Millisecond}))
				}
				m := newMachine(t, fmt.Sprint(i), pools[0].Limit, pools[0].Store)
				m.restart(func(c *Config) { c.Wanted = &Address{Blob: pools[0].Address.Blob} })
				m.beside(pools[1:]...)
				go m.takeOutage(random.IntN(2) == 0, out)
			}
			var outNow int
			for range 2 * size {
				outNow += <-out
				if outNow > min(limits[0], limits[1], limits[2]) {
					t.Errorf("seed %d: %d are out, with limits of %v", seed, outNow, limits)
				}
			}
			time.Sleep(time.Hour)
			for _, s := range stores {
				s.want(t, "")
			}
		})
	}
}

// takeOutage sends 1 as the machine goes out of service, and -1 as it comes back.
func (m *machine) takeOutage(beginsFirst bool, out chan<- int) {
	ctx := within(m.t, 3*time.Hour)
	check := func(err error) {
		if err != nil {
			m.t.Errorf("machine %s: %v", m.VM, err)
		}
	}
	if beginsFirst {
		check(m.Await(ctx, bad, ownTurn, ignore))
		check(m.Use())
		time.Sleep(10 * time.Second)
	}
	check(m.Await(ctx, bad, allTurns, ignore))
	check(m.Use())
	out <- 1
	time.Sleep(30 * time.Second)
	out <- -1
	check(m.Succeed(ctx, bad, ignore))
}
