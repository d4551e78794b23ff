package app_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/settings"
)

const defersReboots = `"reboots":"defer"`

// waitingFor is how a list stands whose reboot waits for another list's keys.
var waitingFor = map[string]report.State{defersReboots: report.Rebooting, rollout: report.Running}

// serveFor has a list succeed, so that the machine is in service for it.
func (m *vm) serveFor(list listname.Name, keys string) {
	m.t.Helper()
	m.applyTo(list, with(keys, "first"))
	m.expectList(list, report.Succeeded)
	m.set(func() { m.ran = nil })
}

// expectEntries checks a store, as in "edr live".
func (m *vm) expectEntries(s *turns, want string) {
	m.t.Helper()
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	var got []string
	for _, h := range s.holders {
		if h.ID == m.id {
			got = append(got, string(h.List)+" "+string(h.State(time.Now())))
		}
	}
	slices.Sort(got)
	if strings.Join(got, ", ") != want {
		m.t.Fatalf("the machine's entries are %q, want %q", got, want)
	}
}

func (m *vm) forecastFor(list listname.Name, public string) plan.Forecast {
	m.t.Helper()
	s, err := settings.Parse(settings.Sections{Public: []byte(public)})
	m.must(err)
	forecasts, err := m.app().For(list).Preview(m.t.Context(), s, nil)
	m.must(err)
	return forecasts[0]
}

func TestTwoListsInOneStoreHaveAnEntryEach(t *testing.T) {
	test(t, func(m *vm) {
		m.serveFor("edr", rollout)
		m.serveFor("web", rollout)
		m.applyTo("edr", with(rollout, "a run=exit_1"))
		m.applyTo("web", with(rollout, "b run=sleep_1m"))
		m.expectEntries(&m.turns, "edr failed, web live")
		time.Sleep(time.Minute)
		m.expectEntries(&m.turns, "edr failed")

		m.applyTo("web", with(rollout, "b run=exit_1"))
		m.must(m.app().For("web").Uninstall(m.t.Context()))
		m.expectEntries(&m.turns, "edr failed, web past")
		_, err := m.app().For("edr").Turns(m.t.Context(), nil, "this-vm")
		m.must(err)
		m.expectEntries(&m.turns, "web past")
		if _, err := m.app().For("edr").Turns(m.t.Context(), nil, "this-vm"); err == nil || !strings.Contains(err.Error(), "--name web") {
			m.t.Errorf("got %v", err)
		}
	})
}

func TestAnotherListDefersRebootsForAsLongAsItSaysSo(t *testing.T) {
	for name, relent := range map[string]func(*vm){
		"changed": func(m *vm) { m.applyTo("db", steps("first")) },
		"removed": func(m *vm) { m.must(m.app().For("db").Uninstall(m.t.Context())) },
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.serveFor("db", defersReboots)
				update := with(`"reboots":"allow"`, "a reboot=after", "b")
				if f := m.forecastFor("edr", update); !f.Deferred || f.DeferredBy != "db" {
					m.t.Errorf("the plan has %+v", f)
				}
				m.applyTo("edr", update)
				time.Sleep(5 * time.Minute)
				m.expectRan("a")
				m.expectList("edr", report.Rebooting, `deferred to kured or a person by list "db"`)
				relent(m)
				time.Sleep(time.Minute)
				m.expectRan("boot", "b")
				m.expectList("edr", report.Succeeded)
			})
		})
	}
}

func TestARebootThatAnotherListDefersFailsWithThatListsName(t *testing.T) {
	test(t, func(m *vm) {
		m.serveFor("db", defersReboots)
		if f := m.forecastFor("own", steps("a reboot=itself")); !failure.Has(f.Failure, failure.RebootDeferred) {
			m.t.Errorf("the plan has %+v", f)
		}
		m.applyTo("own", steps("a reboot=itself"))
		m.expectList("own", report.Failed, "RebootDeferred", `owner of list "db"`)
		m.applyTo("edr", with(`"deadline":"2m"`, "b reboot=after", "c"))
		time.Sleep(3 * time.Minute)
		m.expectRan("b")
		m.expectList("edr", report.Failed, "RebootDeferred", `owner of list "db"`)
		m.boot("c")
	})
}

func TestWhatAListAsksWhileAnotherRunsAStepHoldsForThatStepsReboot(t *testing.T) {
	for keys, text := range map[string]string{defersReboots: `by list "db"`, rollout: `the rollout of list "db"`} {
		t.Run(keys, func(t *testing.T) {
			test(t, func(m *vm) {
				m.turns.occupy()
				m.serveFor("db", "")
				m.applyTo("edr", steps("a run=sleep_1m reboot=after"))
				m.applyTo("db", with(keys, "first"))
				time.Sleep(3 * time.Minute)
				m.expectRan("a")
				m.expectList("edr", waitingFor[keys], text)
			})
		})
	}
}

func TestADeferralThatIsOnlyADefaultStopsNoOtherList(t *testing.T) {
	test(t, func(m *vm) {
		m.serveFor("small", cordon)
		if f := m.forecastFor("small", with(cordon, "a reboot=after")); !f.Deferred {
			m.t.Errorf("the plan has %+v", f)
		}
		m.applyTo("edr", with(rollout+","+cordon, "a reboot=after"))
		time.Sleep(5 * time.Minute)
		m.expectRan("+cordon", "a", "boot", "-cordon")
	})
}

func TestGoingOutOfServiceTakesATurnInAnotherListsRollout(t *testing.T) {
	for name, step := range map[string]string{
		"a reboot":          `"run":"true","reboot":"after"`,
		"a script's reboot": `"run":"reboot","reboot":"itself"`,
		"a drain":           `"run":"true","drain":true`,
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.serveFor("web", rollout)
				m.turns.occupy()
				if f := m.forecastFor("edr", `{"steps":[{"name":"out",`+step+`}]}`); !f.Turn {
					m.t.Errorf("the plan has %+v", f)
				}
				m.applyTo("edr", `{"steps":[{"name":"quiet","run":"true"},{"name":"out",`+step+`},{"name":"last","run":"sleep 20m"}]}`)
				time.Sleep(time.Minute)
				m.expectRan("quiet")
				m.expectList("edr", report.Running, "TurnPending", `the rollout of list "web"`, `busy-vm has been applying a change of list "default"`)
				m.restart(0)
				time.Sleep(time.Minute)
				m.expectRan("boot")

				m.turns.vacate()
				time.Sleep(19 * time.Minute)
				m.expectEntries(&m.turns, "edr live")
				time.Sleep(3 * time.Minute)
				m.expectList("edr", report.Succeeded)
				m.expectEntries(&m.turns, "")
			})
		})
	}
}

func TestHoldOnUpdateWaitsForATurnInAnotherListsRollout(t *testing.T) {
	test(t, func(m *vm) {
		const holds = `"kubernetes":{"holdOnUpdate":true}`
		m.serveFor("edr", holds)
		m.serveFor("web", rollout+","+cordon)
		m.turns.occupy()
		m.applyTo("edr", with(holds, "a"))
		m.expectRan()
		m.expectList("edr", report.Running, `the rollout of list "web"`)
		m.turns.vacate()
		time.Sleep(time.Minute)
		m.expectRan("+cordon", "a", "-cordon")
	})
}

func TestNeitherANewMachineNorABootTakesATurnInAnotherListsRollout(t *testing.T) {
	test(t, func(m *vm) {
		m.turns.occupy()
		m.applyTo("web", with(rollout, "first waitFor=/ready"))
		m.applyTo("edr", steps("a reboot=after", "b when=everyBoot reboot=ifRequired run=sleep_5s"))
		time.Sleep(time.Minute)
		m.put("/ready", true)
		time.Sleep(time.Minute)
		m.expectRan("a", "boot", "b", "first")

		m.restart(0)
		m.put("reboot-required", true)
		time.Sleep(time.Minute)
		m.expectRan("boot", "b", "boot", "b")
	})
}

func TestAFailureAfterARebootStopsItsChangeInAnotherListsStore(t *testing.T) {
	test(t, func(m *vm) {
		m.serveFor("web", rollout)
		bad := steps("a reboot=after", "b run=exit_1")
		m.applyTo("edr", bad)
		time.Sleep(time.Minute)
		m.expectEntries(&m.turns, "edr failed")
		m.turns.giveAway()
		m.applyTo("web", with(rollout, "c"))
		m.expectRan("a", "boot", "b", "c")

		m.must(m.app().For("edr").Uninstall(m.t.Context()))
		m.applyTo("edr", bad)
		m.expectList("edr", report.Running, "this change has stopped", "`afterboot turns --release VM --name edr`")
		_, err := m.app().For("edr").Turns(m.t.Context(), nil, "other-vm")
		m.must(err)
		time.Sleep(2 * time.Minute)
		m.expectRan("a", "boot", "b")
	})
}

func TestAListThatIsRemovedBlocksNoOtherAndKeepsNoEntryOfIt(t *testing.T) {
	test(t, func(m *vm) {
		m.serveFor("web", rollout)
		m.applyTo("edr", steps("a reboot=after", "b run=sleep_20m;exit_1"))
		time.Sleep(time.Minute)
		m.must(m.app().For("web").Uninstall(m.t.Context()))
		time.Sleep(17 * time.Minute)
		m.expectEntries(&m.turns, "edr live")
		time.Sleep(3 * time.Minute)
		m.expectEntries(&m.turns, "")

		m.serveFor("web", rollout)
		m.turns.occupy()
		m.applyTo("edr", steps("c reboot=after"))
		m.expectRan()
		m.must(m.app().For("web").Uninstall(m.t.Context()))
		time.Sleep(time.Minute)
		m.expectRan("c", "boot")
	})
}

func TestARebootByOtherMeansEndsTheWaitForItsTurn(t *testing.T) {
	test(t, func(m *vm) {
		m.serveFor("web", rollout)
		m.turns.occupy()
		m.applyTo("edr", steps("a run=exit_194_on_1"))
		m.expectList("edr", report.Running, "TurnPending")
		m.restart(0)
		m.expectRan("a", "boot", "a")
		m.expectList("edr", report.Succeeded)
	})
}

func TestADeferralEndsTheWaitForAnotherListsTurn(t *testing.T) {
	test(t, func(m *vm) {
		m.serveFor("web", rollout)
		m.turns.occupy()
		m.applyTo("edr", steps("a reboot=after"))
		m.applyTo("web", with(rollout+","+defersReboots, "first"))
		time.Sleep(time.Minute)
		m.expectRan("a")
		m.expectList("edr", report.Rebooting, `by list "web"`)
	})
}

func TestThePublicSectionStandsInForSettingsThatCannotBeOpened(t *testing.T) {
	for keys, text := range map[string]string{defersReboots: `by list "default"`, rollout: `the rollout of list "default"`} {
		t.Run(keys, func(t *testing.T) {
			test(t, func(m *vm) {
				m.apply(with(keys, "first"), `{"secrets":{"TOKEN":"Pa55word-1"}}`)
				time.Sleep(time.Second)
				m.must(os.Remove(m.Path("protected.json")))
				m.turns.occupy()
				m.applyTo("edr", steps("a reboot=after"))
				time.Sleep(2 * time.Minute)
				m.expectList("edr", waitingFor[keys], text)
			})
		})
	}
}

// Each list has a store of its own, and needs the other's for its reboot. Some have used their own turn by then.
func TestTwoRolloutsAcrossAFleetAllFinishWithinTheLowerLimit(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { rollTwoListsOut(t, rand.New(rand.NewPCG(seed, 0)), 1+int(seed%2)) })
		})
	}
}

func rollTwoListsOut(t *testing.T, random *rand.Rand, limit int) {
	stores := map[string]*turns{"afterboot/edr": {}, "afterboot/web": {}}
	lists := []listname.Name{"edr", "web"}
	keys := func(i int) string {
		return fmt.Sprintf(`"rollout":{"configMap":"afterboot/%s","maxUnavailable":%d}`, lists[i], limit+i)
	}
	var fleet []*vm
	for i := range 4 {
		m := &vm{t: t, dir: t.TempDir(), id: fmt.Sprint("vm-", i), files: map[string]bool{}}
		m.Machine = native.Machine(host.Env{"AFTERBOOT_ROOT=" + m.dir})
		m.cluster.vm = m
		m.turns.others = stores
		defer m.stop()
		m.serveFor(lists[0], keys(0))
		m.serveFor(lists[1], keys(1))
		fleet = append(fleet, m)
	}
	for _, at := range random.Perm(2 * len(fleet)) {
		fleet[at/2].applyTo(lists[at%2], with(keys(at%2), "fetch run=sleep_15s", "install reboot=after"))
	}

	isDone := func(m *vm) bool {
		return !slices.ContainsFunc(lists, func(list listname.Name) bool {
			r, err := m.app().For(list).Observe()
			return err != nil || r.State != report.Succeeded
		})
	}
	for began := time.Now(); slices.ContainsFunc(fleet, func(m *vm) bool { return !isDone(m) }); time.Sleep(bootTime / 4) {
		out := slices.DeleteFunc(slices.Clone(fleet), func(m *vm) bool { return !m.ShuttingDown() })
		if len(out) > limit || time.Since(began) > 30*time.Minute {
			t.Fatalf("after %s, %d machines are out with a limit of %d", time.Since(began), len(out), limit)
		}
	}
	time.Sleep(time.Minute)
	for _, m := range fleet {
		m.expectEntries(stores["afterboot/edr"], "")
		m.expectEntries(stores["afterboot/web"], "")
	}
}
