package turn

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	noon = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	bad  = Change{Steps: "bad"}
	fix  = Change{Steps: "fix"}
)

func holder(id string, state State, change Change) Holder {
	h := Holder{ID: id, Name: "vm-" + id, Change: change, Since: noon.Add(-time.Hour), Heard: noon.Add(-silentAfter + time.Second)}
	h.Failed = state == Failed
	if state == Silent {
		h.Heard = noon.Add(-silentAfter)
	}
	return h
}

func TestChangesDifferOnlyByWhatIsKnown(t *testing.T) {
	files := func(hashes ...string) Change { return Change{Steps: "s", Files: hashes} }
	for _, c := range []struct {
		a, b Change
		same bool
	}{
		{bad, bad, true},
		{bad, fix, false},
		{files("1", "2"), files("1", "2"), true},
		{files("1", "2"), files("1", "3"), false},
		{files("1", ""), files("1", "3"), true},
		{files("", "2"), files("1", "3"), false},
		{files(), files("1"), true},
	} {
		if c.a.Same(c.b) != c.same || c.b.Same(c.a) != c.same {
			t.Errorf("%+v and %+v: want the same %t", c.a, c.b, c.same)
		}
	}
	if files("1").String() == files("2").String() || files("").String() != "s" {
		t.Errorf("the names are %s, %s and %s", files("1"), files("2"), files(""))
	}
}

func TestWhoCountsAgainstAChange(t *testing.T) {
	for name, c := range map[string]struct {
		all     Holders
		limit   int
		granted bool
	}{
		"nobody":                               {nil, 1, true},
		"live at this change":                  {Holders{holder("a", Live, bad)}, 1, false},
		"live at another":                      {Holders{holder("a", Live, fix)}, 1, false},
		"live, with room for two":              {Holders{holder("a", Live, bad)}, 2, true},
		"failed at this change":                {Holders{holder("a", Failed, bad)}, 1, false},
		"failed at another":                    {Holders{holder("a", Failed, fix)}, 1, true},
		"silent at this change":                {Holders{holder("a", Silent, bad)}, 1, false},
		"silent at another":                    {Holders{holder("a", Silent, fix)}, 1, true},
		"live and failed add up":               {Holders{holder("a", Failed, bad), holder("b", Live, fix)}, 2, false},
		"silence blocks no broken machine":     {Holders{holder("me", Failed, fix), holder("a", Silent, bad)}, 1, true},
		"but a failure does":                   {Holders{holder("me", Failed, fix), holder("a", Failed, bad)}, 1, false},
		"its own failure does not count":       {Holders{holder("me", Failed, bad)}, 1, true},
		"a failed holder qualifies again":      {Holders{holder("me", Failed, bad), holder("a", Live, fix)}, 1, false},
		"a silent holder qualifies again":      {Holders{holder("me", Silent, bad), holder("a", Live, fix)}, 1, false},
		"a live holder keeps its turn":         {Holders{holder("me", Live, bad), holder("a", Live, bad)}, 1, true},
		"but must qualify for another change":  {Holders{holder("me", Live, fix), holder("a", Live, fix)}, 1, false},
		"a failure a year ago still stops it":  {Holders{{ID: "a", Change: bad, Heard: noon.AddDate(-1, 0, 0), Failed: true}}, 1, false},
		"heard by a clock that is a bit ahead": {Holders{{ID: "a", Change: fix, Heard: noon.Add(time.Minute)}}, 1, false},
	} {
		entry, granted := c.all.admit(bid{owner: owner{id: "me"}, change: bad, limit: c.limit}, noon)
		isLiveNow := entry.State(noon) == Live && entry.Heard.Equal(noon)
		if granted != c.granted || granted != isLiveNow {
			t.Errorf("%s: got %t with %+v", name, granted, entry)
		}
	}
}

func TestAHolderLearnsTheHashesThatItLacked(t *testing.T) {
	all := Holders{holder("me", Live, Change{Steps: "s", Files: []string{"1", ""}})}
	entry, _ := all.admit(bid{owner: owner{id: "me"}, change: Change{Steps: "s", Files: []string{"", "2"}}, limit: 1}, noon)
	if got := strings.Join(entry.Change.Files, " "); got != "1 2" || all[0].Change.Files[1] != "" {
		t.Errorf("the entry has %q, and the one before it %q", got, all[0].Change.Files)
	}
}

// Machines bid, fail, leave, are released and fall silent at random. The test keeps its own account of each.
func TestNoHistoryPassesTheLimitOrBlocksAFix(t *testing.T) {
	type account struct {
		change string
		heard  time.Time
		failed bool
	}
	var grants, refusals int
	for seed := range uint64(300) {
		random, now := rand.New(rand.NewPCG(seed, 0)), noon
		limit := 1 + random.IntN(3)
		var all Holders
		accounts := map[string]account{}
		past := map[[2]string]bool{} // each machine with a change at which it has stopped
		isLive := func(a account) bool { return !a.failed && now.Sub(a.heard) < 15*time.Minute }
		for range 200 {
			id, change := fmt.Sprint(random.IntN(8)), Change{Steps: fmt.Sprint(random.IntN(3))}
			switch own, found := accounts[id]; random.IntN(8) {
			case 0:
				now = now.Add(time.Duration(random.IntN(12)) * time.Minute)
			case 1:
				all = all.without(owner{id: id})
				delete(accounts, id)
				maps.DeleteFunc(past, func(key [2]string, _ bool) bool { return key[0] == id })
			case 2:
				if found {
					all = all.fail(Holder{ID: id}, now)
					accounts[id] = account{change: own.change, failed: true}
				}
			default:
				passesSilence := func(h Holder) bool {
					return own.failed && own.change != change.Steps && !h.Failed && h.State(now) != Live
				}
				if slices.ContainsFunc(all, passesSilence) { // the one exception, which the table has
					continue
				}
				if entry, granted := all.admit(bid{owner: owner{id: id}, change: change, limit: limit}, now); granted {
					all = all.with(entry)
					if found && !isLive(own) && own.change != change.Steps {
						past[[2]string{id, own.change}] = true
					}
					accounts[id] = account{change: change.Steps, heard: now}
					grants++
				} else {
					refusals++
				}
			}
			live, reached := 0, map[string]int{}
			touched := maps.Clone(past)
			for id, a := range accounts {
				touched[[2]string{id, a.change}] = true
				if isLive(a) {
					live++
				}
			}
			for key := range touched {
				reached[key[1]]++
			}
			if live > limit || max(reached["0"], reached["1"], reached["2"]) > limit || len(all) != len(accounts)+len(past) {
				t.Fatalf("seed %d: with a limit of %d, %d are live and the changes have reached %v", seed, limit, live, reached)
			}
			if _, granted := all.admit(bid{owner: owner{id: "other"}, change: fix, limit: limit}, now); granted != (live < limit) {
				t.Fatalf("seed %d: with %d of %d live, a fix is granted: %t", seed, live, limit, granted)
			}
		}
	}
	if min(grants, refusals) < 1000 {
		t.Errorf("the histories have only %d grants and %d refusals", grants, refusals)
	}
}

func TestTheStatusNamesWhoIsInTheWay(t *testing.T) {
	all := Holders{holder("a", Live, fix), holder("b", Failed, bad), holder("c", Silent, bad), holder("d", Failed, fix)}
	const holders = "vm-b failed at this change on 2027-01-02 11:45 UTC; vm-c began this change and has been silent since 2027-01-02 11:45 UTC; " +
		"vm-a has been applying another change since 2027-01-02 11:00 UTC"
	if why := pending(all, bid{change: bad, limit: 3}, noon); why.Cause != "no turn is free, as maxUnavailable is 3: "+holders || !strings.HasPrefix(why.Advice, "Wait") {
		t.Errorf("got %+v", why)
	}
	if why := pending(all, bid{change: bad, limit: 2}, noon); !strings.HasPrefix(why.Cause, "this change has stopped") || !strings.Contains(why.Advice, "--release") {
		t.Errorf("got %+v", why)
	}
	for i := range 20 {
		all = append(all, holder(fmt.Sprint(i), Live, bad))
	}
	if why := pending(all, bid{change: bad, limit: 23}, noon); !strings.HasSuffix(why.Cause, "; and 18 more") {
		t.Errorf("got %s", why)
	}
}

func TestAHolderIsReleasedByItsIDOrAUniqueName(t *testing.T) {
	all := Holders{{ID: "id-1", Name: "twin"}, {ID: "id-2", Name: "twin"}, {ID: "id-3", Name: "Single"}}
	for vm, want := range map[string]string{"ID-2": "id-2", "single": "id-3", "twin": "give one's id: id-1, id-2", "sing": "no holder"} {
		if h, err := all.called(vm); h.ID != want && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %+v and %v, want %s", vm, h, err, want)
		}
	}
}

func TestAMachineThatHasFailedGetsTheFixFirst(t *testing.T) {
	all := Holders{holder("a", Failed, bad), holder("b", Failed, bad), holder("gone", Silent, bad)}
	for _, c := range []struct {
		bid     bid
		granted bool
	}{
		{bid{owner: owner{id: "healthy"}, limit: 2, justCame: true}, false},
		{bid{owner: owner{id: "healthy"}, limit: 3, justCame: true}, true},
		{bid{owner: owner{id: "healthy"}, limit: 2}, true},
		{bid{owner: owner{id: "a"}, limit: 1, justCame: true}, true},
	} {
		c.bid.change = fix
		if _, granted := all.admit(c.bid, noon); granted != c.granted {
			t.Errorf("%+v: got %t", c.bid, granted)
		}
	}
}
