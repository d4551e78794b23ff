package app_test

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/step/wait"
	"github.com/afterboot/afterboot/status"
)

// applyTo is `afterboot apply --name`. It returns once the runner has got as far as it can at this moment.
func (m *vm) applyTo(list listname.Name, public string) { m.t.Helper(); m.carryTo(list, public, nil) }

func (m *vm) carryTo(list listname.Name, public string, carrier *host.Carrier) {
	m.t.Helper()
	files := &request.Files{Public: m.Path(string(list) + ".json")}
	m.writeSettings(files.Public, public)
	_, err := m.app().For(list).Submit(m.t.Context(), request.Request{Files: files, Carrier: carrier})
	m.must(err)
	time.Sleep(time.Second)
}

// expectList checks how a list stands.
func (m *vm) expectList(list listname.Name, state report.State, texts ...string) {
	m.t.Helper()
	synctest.Wait()
	r, err := m.app().For(list).Observe()
	m.must(err)
	if r.State != state {
		m.t.Fatalf("list %s is %s, want %s: %s", list, r.State, state, r.Headline())
	}
	for _, text := range texts {
		if !strings.Contains(r.Headline(), text) {
			m.t.Errorf("list %s: %q lacks %q", list, r.Headline(), text)
		}
	}
}

func TestStepsOfOneNameHaveARecordInEachList(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a", "b when=everyBoot"), "a", "b")
		m.applyTo("edr", steps("a run=exit_1"))
		m.expectRan("a")
		m.expect(0)
		m.expectList("edr", report.Failed, "`afterboot logs a --name edr`")
		m.boot("b")
		m.applyTo("edr", steps("a", "c when=everyBoot"))
		m.expectRan("a", "c")
		m.update(steps("a"))
		m.boot("c")
	})
}

func TestListsTakeTheFloorStepByStep(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo("one", steps("a1 run=sleep_1m", "a2 run=sleep_1m"))
		m.applyTo("two", steps("b1 run=sleep_1m", "b2 run=sleep_1m"))
		m.expectRan("a1")
		m.expectList("two", report.Running, `waiting for a command of list "one"`)
		for _, next := range []string{"b1", "a2", "b2"} {
			time.Sleep(time.Minute)
			m.expectRan(next)
		}
	})
}

func TestNoOtherListComesBetweenAStepAndItsProof(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo("one", steps("a run=sleep_1m verify=true"))
		m.applyTo("two", steps("b"))
		m.settle()
		m.expectRan("a", "a", "b")
	})
}

func TestAListThatWaitsHoldsUpNoOther(t *testing.T) {
	for name, waiting := range map[string]string{
		"for a signal": `{"steps":[{"name":"gate","wait":{}}]}`,
		"for a path":   steps("gate waitFor=/ready"),
		"to try again": `{"steps":[{"name":"gate","run":"test nothing","retries":3,"retryDelay":"10m"}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.applyTo("one", waiting)
				m.applyTo("two", steps("a reboot=after", "b"))
				time.Sleep(time.Minute)
				m.expectRan("a", "boot", "b")
				m.expectList("two", report.Succeeded)
				m.expectList("one", report.Running)
			})
		})
	}
}

func TestASignalAnswersItsOwnList(t *testing.T) {
	test(t, func(m *vm) {
		const gate = `{"steps":[{"name":"gate","wait":{}}]}`
		m.applyTo("one", gate)
		m.applyTo("two", gate)
		_, err := m.app().For("two").Signal(m.t.Context(), "gate", "", wait.Answer{Result: wait.Success})
		m.must(err)
		time.Sleep(time.Minute)
		m.expectList("one", report.Running, "`afterboot signal gate --name one`")
		m.expectList("two", report.Succeeded)
	})
}

func TestWhatAStepWaitsForIsAskedAgainAfterAnotherListsCommand(t *testing.T) {
	test(t, func(m *vm) {
		m.put("/ready", true)
		m.applyTo("one", steps("a run=sleep_1m", "b run=sleep_1m;touch_/ready"))
		m.applyTo("two", steps("c waitFor=/ready"))
		m.put("/ready", false)
		m.settle()
		m.expectRan("a", "b", "c")
	})
}

func TestARebootWaitsForACommandAndIsChargedToWhoAsked(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo("one", steps("a run=sleep_1m reboot=after"))
		m.applyTo("two", with(`"maxReboots":1`, "b run=sleep_1h onInterrupt=fail", "c reboot=after"))
		m.settle()
		m.expectRan("a", "b", "boot", "c", "boot")
		m.expectList("one", report.Succeeded)
		m.expectList("two", report.Succeeded)
	})
}

func TestOneRebootServesEveryListThatIsOwedOne(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo("one", steps("a run=sleep_1m reboot=after"))
		m.applyTo("two", steps("b reboot=after"))
		m.settle()
		m.expectRan("a", "b", "boot")
		m.expectList("one", report.Succeeded)
		m.expectList("two", report.Succeeded)
	})
}

func TestNoCommandStartsUnderARebootThatAScriptHasSetOff(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo("one", steps("a run=sleep_1m reboot=itself"))
		m.applyTo("two", steps("b"))
		time.Sleep(3 * time.Minute)
		m.expectRan("a")
		m.boot("b")
	})
}

func TestAnotherListsCommandUsesUpNoDeadline(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo("slow", with(`"deadline":"3h"`, "a run=sleep_2h"))
		m.send(with(`"deadline":"5m"`, "b run=sleep_4m", "c run=sleep_2m"))
		time.Sleep(84 * time.Minute)
		m.expectState(status.Transitioning, 0)
		time.Sleep(2 * time.Minute)
		m.expect(failure.DeadlineExceeded, "The run goes on", `a command of list "slow"`)
		m.settle()
		m.expectRan("a", "b", "c")
		m.expect(failure.DeadlineExceeded, `Step "c" failed`)
	})
}

func TestAnOverdueCustomScriptLetsOtherListsGoAhead(t *testing.T) {
	test(t, func(m *vm) {
		m.send(`{"commandToExecute":"sleep 100h","deadline":"10m"}`)
		m.applyTo("two", steps("b"))
		time.Sleep(11 * time.Minute)
		m.expectRan("customScript", "b")
		m.expectList("two", report.Succeeded)
	})
}

func TestRemovingAListEndsItsStepAndLeavesTheOthers(t *testing.T) {
	for _, removed := range []listname.Name{listname.Default, "edr"} {
		t.Run(string(removed), func(t *testing.T) {
			test(t, func(m *vm) {
				m.applyTo(removed, steps("a when=everyBoot", "b run=sleep_1h"))
				m.applyTo("other", steps("c when=everyBoot"))
				m.must(m.app().For(removed).Uninstall(m.t.Context()))
				time.Sleep(time.Minute)
				m.expectRan("a", "b", "c")
				m.expectList(removed, report.Pending)
				m.boot("c")

				m.must(m.app().For("other").Uninstall(m.t.Context()))
				if durable.Exists(m.StateDir()) || durable.Exists(m.RunDir()) {
					t.Error("the last list has left something")
				}
			})
		})
	}
}

func TestDamageToOneListStopsNoOther(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo("one", steps("a when=everyBoot"))
		m.applyTo("two", steps("b when=everyBoot"))
		m.expectRan("a", "b")
		m.must(os.WriteFile(m.app().For("one").Place.Checkpoint()+"/header.json", []byte("{"), 0o600))
		m.boot("b")
	})
}

func TestApplyDoesNotTakeTheListOfAnEnabledExtension(t *testing.T) {
	test(t, func(m *vm) {
		isRefused := func(list listname.Name) bool { return m.app().For(list).CheckApply(false) != nil }
		m.update(steps("a"), "a")
		if !isRefused(listname.Default) || isRefused("edr") {
			t.Error("only the default list is the extension's")
		}
		m.must(m.app().Pause(m.t.Context()))
		if isRefused(listname.Default) {
			t.Error("the extension is disabled")
		}
		m.enable()
		m.applyTo(listname.Default, steps("b"))
		if isRefused(listname.Default) {
			t.Error("its settings have been replaced already")
		}
	})
}

func TestACarrierThatComesBackRetriesAFailureOnlyAsOftenAsItMay(t *testing.T) {
	test(t, func(m *vm) {
		call := func(deployment string, want ...string) {
			t.Helper()
			m.carryTo("edr", steps("a run=exit_1"), &host.Carrier{Kind: host.Pod, Deployment: deployment, Retries: 2})
			m.expectRan(want...)
			m.expectList("edr", report.Failed)
		}
		call("first", "a")
		call("first", "a")
		call("first", "a")
		call("first")
		call("first")
		call("second", "a")
		call("second", "a")
	})
}

func TestACarrierThatComesBackToASuccessStartsNoUpdate(t *testing.T) {
	test(t, func(m *vm) {
		for _, deployment := range []string{"first", "first", "second"} {
			m.carryTo("edr", steps("a when=everyUpdate"), &host.Carrier{Kind: host.Application, Deployment: deployment})
		}
		m.expectRan("a", "a")
	})
}

func TestOneListsVersionDoesNotReplaceANewerRunnerThatAnotherHas(t *testing.T) {
	test(t, func(m *vm) {
		files := &request.Files{Public: m.Path("settings.json")}
		m.writeSettings(files.Public, steps("a"))
		installs := func(list listname.Name, version string) bool {
			m.put("installed", false)
			a := m.app().For(list)
			a.Version = version
			_, err := a.Submit(m.t.Context(), request.Request{Files: files})
			m.must(err)
			return m.has("installed")
		}
		if !installs("one", "1.9.0") {
			t.Error("the only list may go back")
		}
		for version, want := range map[string]bool{"1.9.0": false, "1.10.0": true, "2.0.0": true, "devel": true} {
			if got := installs("two", version); got != want {
				t.Errorf("%s over 1.10.0: installed is %v", version, got)
			}
		}
	})
}

func TestARebootWaitsForAnotherListsCarrierToGetItsResult(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo("one", steps("a run=sleep_1m reboot=after"))
		r, why := m.carry(host.Extension, steps("b run=sleep_3m", "c run=sleep_3m"))
		if r.State != report.Succeeded || why != "" {
			t.Errorf("the carrier got %s, hand-over %q", r.State, why)
		}
		m.expectRan("a", "b", "c")
		m.touch("carrier-gone")
		time.Sleep(2 * time.Minute)
		m.expectRan("boot")
	})
}

func TestACarrierHandsOverBeforeAnotherListsRebootWouldCutItOff(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo("one", with(`"deadline":"15m"`, "a run=sleep_1m reboot=after"))
		if _, why := m.carry(host.Extension, `{"steps":[{"name":"gate","wait":{}}]}`); why != report.BeforeReboot {
			t.Errorf("the hand-over is %q", why)
		}
		time.Sleep(grace)
		m.expectRan("a")
		m.touch("carrier-gone")
		time.Sleep(2 * time.Minute)
		m.expectRan("boot")
		m.expectList("one", report.Succeeded)
	})
}
