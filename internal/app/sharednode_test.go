package app_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/settings"
)

// This file has several lists on one node.

const (
	// broken keeps a list from being done until it gets other settings.
	broken      = "a run=exit_1"
	byKubelet   = `"kubernetes":{"hold":"kubelet"}`
	byCondition = `"kubernetes":{"hold":"condition"}`
)

func byTaint(key string) string {
	return `"kubernetes":{"hold":"taint","kubeconfigSecret":"SECOND","taint":"` + key + `"}`
}

// give is applyTo with the secret that a taint needs.
func (m *vm) give(list listname.Name, keys string, steps ...string) {
	m.t.Helper()
	files := &request.Files{Public: m.Path(string(list) + ".json"), Protected: m.Path("protected.json")}
	m.writeSettings(files.Public, with(keys, steps...))
	m.writeSettings(files.Protected, `{"secrets":{"SECOND":"a kubeconfig"}}`)
	_, err := m.app().For(list).Submit(m.t.Context(), request.Request{Files: files})
	m.must(err)
	time.Sleep(time.Second)
}

func (m *vm) takeAway(list listname.Name) {
	m.t.Helper()
	m.must(m.app().For(list).Remove(m.t.Context()))
}

func (m *vm) forgetWhatRan() { m.set(func() { m.ran = nil }) }

// expectHolds checks AfterbootReady, and what is on the node in alphabetical order.
func (c *cluster) expectHolds(ready string, want ...settings.Hold) {
	c.vm.t.Helper()
	synctest.Wait()
	held := get(c.vm, func() map[settings.Hold]bool { return maps.Clone(c.held) })
	maps.DeleteFunc(held, func(_ settings.Hold, isHeld bool) bool { return !isHeld })
	if got := slices.Sorted(maps.Keys(held)); !slices.Equal(got, want) {
		c.vm.t.Fatalf("the node has %q, want %q", got, want)
	}
	c.expectReady(ready)
}

func (c *cluster) expectHealthSays(texts ...string) {
	c.vm.t.Helper()
	got := get(c.vm, func() string { return c.health.Message })
	for _, text := range texts {
		if !strings.Contains(got, text) {
			c.vm.t.Errorf("AfterbootHealthy says %q, which lacks %q", got, text)
		}
	}
}

// expectPlanned checks how `afterboot plan` judges the node, which it shows by deferring a reboot.
func (m *vm) expectPlanned(list listname.Name, keys string, serving bool) {
	m.t.Helper()
	s, err := settings.Parse(settings.Sections{Public: []byte(with(keys, "planned reboot=after"))})
	m.must(err)
	forecasts, err := m.app().For(list).Preview(m.t.Context(), s, nil)
	m.must(err)
	if forecasts[0].Deferred != serving {
		m.t.Fatalf("list %s takes the node for serving: %t", list, !serving)
	}
}

func TestANodeIsReleasedByTheLastListThatHoldsIt(t *testing.T) {
	holds := map[settings.Hold]string{
		"cordon": cordon, "kubelet": byKubelet, "condition": byCondition, "gpu": byTaint("gpu"), "edr": byTaint("edr"),
	}
	for _, pair := range [][2]settings.Hold{
		{"cordon", "cordon"}, {"gpu", "gpu"}, {"kubelet", "kubelet"}, {"condition", "condition"},
		{"gpu", "edr"}, {"cordon", "gpu"}, {"kubelet", "cordon"}, {"cordon", "kubelet"}, {"cordon", "condition"},
	} {
		first, last := holds[pair[0]], holds[pair[1]]
		for ending, end := range map[string]func(*vm){
			"fix":     func(m *vm) { m.give("last", last, "a") },
			"removal": func(m *vm) { m.takeAway("last") },
		} {
			t.Run(string(pair[0]+" "+pair[1])+" "+ending, func(t *testing.T) {
				test(t, func(m *vm) {
					m.give("first", first, "a run=sleep_5s")
					m.give("last", last, broken)
					time.Sleep(time.Minute)
					m.expectList("first", report.Succeeded, `still held by list "last"`)
					m.cluster.expectHolds("False", pair[1])
					m.restart(0)
					time.Sleep(time.Minute)
					m.cluster.expectHolds("False", pair[1])
					end(m)
					m.cluster.expectHolds("True")
					m.cluster.expectHealth("True Succeeded")
					m.expectPlanned("later", cordon, true)
				})
			})
		}
	}
}

func TestAListThatIsDoneHoldsAgainForAnUpdateButNotForABoot(t *testing.T) {
	test(t, func(m *vm) {
		m.give("two", byTaint("edr"), broken)
		m.give("one", cordon, "b when=everyBoot")
		m.expectRan("+edr", "a", "+cordon", "b", "-cordon")
		m.boot("b")
		m.give("one", cordon, "c")
		m.expectRan("+cordon", "c", "-cordon")
	})
}

func TestRemovingOrCleaningAListTakesNothingFromAnother(t *testing.T) {
	for hold, key := range map[settings.Hold]string{"cordon": cordon, "kubelet": byKubelet, "gpu": byTaint("gpu")} {
		t.Run(string(hold), func(t *testing.T) {
			test(t, func(m *vm) {
				m.give("one", key, "slow run=sleep_2s", broken)
				m.give("two", key, broken)
				time.Sleep(5 * time.Second)
				m.must(m.app().For("two").Clean(m.t.Context()))
				m.takeAway("one")
				m.takeAway("unknown")
				m.cluster.expectHolds("False", hold)
				m.cluster.expectHealth("False CommandFailed")
				m.give("three", "", "a")
				m.takeAway("three")
				m.cluster.expectHolds("False", hold)
				m.takeAway("two")
				m.cluster.expectHolds("")
			})
		})
	}
}

func TestACordonThatIsLeftToAListWithNoWayToTheNodeGoesWithThatList(t *testing.T) {
	test(t, func(m *vm) {
		m.give("one", cordon, broken)
		m.give("two", `"kubernetes":{"nodeName":"typo"}`, broken)
		m.takeAway("one")
		m.cluster.expectHolds("False", "cordon")
		m.takeAway("two")
		m.cluster.expectHolds("")
	})
}

func TestTheConditionsMendWhenAListWithNoWayToTheNodeIsRemoved(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.hasKubeconfig = true
		m.give("two", `"kubernetes":{"nodeName":"typo"}`, broken)
		m.give("one", byCondition, "a")
		m.cluster.expectHolds("False", "condition")
		m.cluster.expectHealth("False CommandFailed")
		m.takeAway("two")
		m.cluster.expectHolds("True")
		m.cluster.expectHealth("True Succeeded")
	})
}

func TestAReadinessRuleIsLetGoOfByWhicheverListIsRemovedLast(t *testing.T) {
	test(t, func(m *vm) {
		m.give("one", byCondition, broken)
		m.give("two", cordon, broken)
		m.takeAway("one")
		m.cluster.expectReady("False")
		m.takeAway("two")
		m.cluster.expectHolds("True")
	})
}

func TestAListIsNotHeldUpByAnothersHoldOnTheKubelet(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.unregistered = true
		m.give("two", byKubelet, broken)
		m.give("one", byTaint("gpu"), "a")
		m.expectList("one", report.Succeeded, `still held by list "two"`)
		m.restart(0)
		m.give("two", byKubelet, "a")
		time.Sleep(5 * time.Minute)
		m.set(func() {
			m.cluster.unregistered = false
			m.cluster.change("gpu", true) // the kubelet registers with it
		})
		time.Sleep(time.Minute)
		m.cluster.expectHolds("True")
	})
}

func TestAListWithoutAKeyMakesNoNodeServing(t *testing.T) {
	for name, order := range map[string][]listname.Name{"before the hold": {"plain", "holder"}, "under it": {"holder", "plain"}} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.hasKubeconfig = true
				lists := map[listname.Name]func(){
					"plain":  func() { m.give("plain", "", "a") },
					"holder": func() { m.give("holder", cordon, broken) },
				}
				for _, list := range order {
					lists[list]()
				}
				m.cluster.expectHolds("False", "cordon")
				m.expectPlanned("plain", "", false)
				m.forgetWhatRan()
				m.give("plain", "", "b reboot=after")
				m.settle()
				m.expectRan("b", "boot")
				m.expectPlanned("later", cordon, false)
				m.give("holder", cordon, "a")
				m.expectPlanned("plain", "", true)
			})
		})
	}
}

func TestAListThatComesAfterTheReleaseFindsTheNodeServing(t *testing.T) {
	for name, meanwhile := range map[string]func(*vm){
		"at once":         func(*vm) {},
		"after clean":     func(m *vm) { m.must(m.app().For("first").Clean(m.t.Context())) },
		"after a removal": func(m *vm) { m.takeAway("first") },
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.give("plain", "", "a")
				m.give("first", cordon, "a")
				m.cluster.add(pod{name: "web"})
				meanwhile(m)
				m.forgetWhatRan()
				m.expectPlanned("later", cordon, true)
				m.give("later", briefly(byTaint("gpu")), "b reboot=after")
				time.Sleep(time.Minute)
				m.expectRan("b")
				m.expectList("later", report.Failed, "RebootDeferred")
			})
		})
	}
}

func TestAListThatComesLaterLiftsTheTaintThatTheNodeWasBornWith(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.change("gpu", true)
		m.give("first", cordon, "a")
		m.forgetWhatRan()
		m.give("later", byTaint("gpu"), "b reboot=after")
		time.Sleep(time.Minute)
		m.expectRan("+cordon", "b", "boot", "-cordon", "-gpu")
		m.cluster.expectHolds("True")
	})
}

func TestAListThatComesWhileAnotherHoldsFindsTheNodeNewADayLater(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.joined = time.Now()
		m.cluster.add(pod{name: "dns", tolerant: true})
		m.give("first", byTaint("gpu"), broken)
		m.settle()
		m.expectPlanned("later", cordon, false)
		m.give("later", cordon, broken)
		m.cluster.expectHolds("False", "cordon", "gpu")
	})
}

func TestNoListUncordonsUnderAnotherThatHasDrained(t *testing.T) {
	for name, other := range map[string]func(*vm){
		"a success":      func(m *vm) { m.give("two", cordon, "a") },
		"a held success": func(m *vm) { m.give("two", `"kubernetes":{"holdOnUpdate":true}`, "a") },
		"a drain":        func(m *vm) { m.give("two", mayReboot, "a reboot=after") },
		"a removal": func(m *vm) {
			m.give("two", `"kubernetes":{"holdOnUpdate":true}`, broken)
			m.takeAway("two")
		},
		"a blocked drain": func(m *vm) {
			m.cluster.add(pod{name: "db", budget: "quorum"})
			m.give("two", mayReboot, "a reboot=after")
			time.Sleep(11 * time.Minute)
			m.expectList("two", report.Running, "DrainBlocked")
		},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.serve(pod{name: "web"})
				m.give("one", mayReboot, "k reboot=after", broken)
				time.Sleep(time.Minute)
				m.expectRan("+cordon", "evict web", "k", "boot", "a")
				other(m)
				time.Sleep(time.Minute)
				m.give("one", mayReboot, "k reboot=after", "mended")
				time.Sleep(2 * poll.Slowest)
				ran := get(m, func() []string { return m.ran })
				if slices.Index(ran, "-cordon") != slices.Index(ran, "mended")+1 {
					t.Errorf("the cordon did not go with the fix: %q", ran)
				}
			})
		})
	}
}

func TestADrainThatGivesUpLeavesTheCordonToOneThatGoesOn(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve(pod{name: "db", budget: "quorum"})
		m.give("one", mayReboot, "a reboot=after")
		time.Sleep(2 * time.Minute)
		m.give("two", mayReboot, "b reboot=after")
		time.Sleep(9 * time.Minute)
		m.expectRan("+cordon")
		time.Sleep(2 * time.Minute)
		m.expectRan("-cordon")
	})
}

func TestAListWithoutAKeyDrainsByANeighboursWay(t *testing.T) {
	for name, c := range map[string]struct {
		way settings.Kubernetes
		key string
	}{
		"a kubeconfig": {settings.Kubernetes{Kubeconfig: native.Pick("/own", "C:/own")}, `"kubernetes":{"kubeconfig":"/own"}`},
		"a name":       {settings.Kubernetes{NodeName: "own"}, `"kubernetes":{"nodeName":"own"}`},
		"not a typo":   {settings.Kubernetes{}, `"kubernetes":{"nodeName":"typo"},"deadline":"5s"`},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.way = c.way
				m.cluster.serve(pod{name: "web"})
				m.give("one", c.key, "a")
				m.expectPlanned("two", "", true)
				m.give("two", mayReboot, "b reboot=after")
				time.Sleep(time.Minute)
				m.expectRan("a", "+cordon", "evict web", "b", "boot", "-cordon")
			})
		})
	}
}

// holdForImage leaves the machine as `afterboot early --hold-kubelet` does once it has given up on the platform.
func (m *vm) holdForImage() {
	m.t.Helper()
	m.set(func() { m.shuttingDown = true }) // so that no runner asks the platform
	m.must(m.app().Early("Contoso.Afterboot", true))
	m.set(func() { m.shuttingDown = false })
	m.restart(0) // with which the order to ask lapses
	synctest.Wait()
}

func TestTheImagesHoldOnTheKubeletIsForTheExtensionsSettings(t *testing.T) {
	native.NeedsLinux(t, "no image holds the kubelet on Windows")
	for name, key := range map[string]string{"no key": "", "a cordon": cordon, "the kubelet": byKubelet} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.holdForImage()
				m.give("edr", key, "a")
				m.give("gone", key, "a")
				m.takeAway("gone")
				time.Sleep(time.Minute)
				m.expectList("edr", report.Succeeded)
				m.send(with(byKubelet, broken))
				time.Sleep(61 * time.Minute)
				m.give("edr", key, "b")
				if ran := get(m, func() []string { return m.ran }); slices.Contains(ran, "-kubelet") {
					t.Fatalf("the kubelet was started: %q", ran)
				}
				m.send(with(byKubelet, "a"))
				time.Sleep(time.Minute)
				if m.KubeletHeld() {
					t.Error("the kubelet is still held")
				}
			})
		})
		t.Run(name+", which never come", func(t *testing.T) {
			test(t, func(m *vm) {
				m.holdForImage()
				m.give("edr", key, "a")
				time.Sleep(30 * time.Minute)
				m.restart(0)
				time.Sleep(29 * time.Minute)
				wasHeld := m.KubeletHeld()
				time.Sleep(2 * time.Minute)
				if !wasHeld || m.KubeletHeld() {
					t.Errorf("held before the hour: %t, and after it: %t", wasHeld, m.KubeletHeld())
				}
			})
		})
	}
}

func TestHealthIsTheWorstOfAllLists(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve()
		m.give("edr", cordon, broken)
		m.update(with(cordon, "b"), "a", "b")
		m.cluster.expectHealth("False CommandFailed")
		m.cluster.expectHealthSays(`List "edr": Step "a" failed`, "`afterboot logs a --name edr`")
		m.give("gpu", cordon, broken)
		m.cluster.expectHealthSays(`Lists "edr" and "gpu" are unhealthy`)
		m.give("edr", cordon, "a")
		m.cluster.expectHealthSays(`List "gpu": Step "a" failed`)
		m.takeAway("gpu")
		m.cluster.expectHealth("True Succeeded")
		m.give("edr", "", broken)
		m.cluster.expectHealth("True Succeeded")
		m.takeAway(listname.Default)
		m.cluster.expectHealth("")
	})
}

func TestEventsNameAListThatIsNotTheDefault(t *testing.T) {
	test(t, func(m *vm) {
		m.update(with(cordon, "a"), "+cordon", "a", "-cordon")
		m.give("edr", cordon, "b")
		events := get(m, func() []string { return m.cluster.events })
		for _, start := range []string{`Step "a" started`, `List "edr": Step "b" started`} {
			if !slices.ContainsFunc(events, func(e string) bool { return strings.HasPrefix(e, start) }) {
				t.Errorf("no event starts with %q: %q", start, events)
			}
		}
	})
}
