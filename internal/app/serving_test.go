package app_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
	"github.com/afterboot/afterboot/status"
)

// This file has how a pass brings the turn, the drain and the Node's health together.

const pool = cordon + "," + rollout

func TestTheDrainComesInTheTurnAndBeforeTheFirstStepThatMayReboot(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve(pod{name: "web"})
		m.turns.occupy()
		m.park(with(pool, "a", "b reboot=after", "c"))
		m.turns.vacate()
		m.settle()
		m.expectRan("a", "+cordon", "evict web", "b", "boot", "c", "-cordon")
		m.expect(0)
		m.expectHolders("")
		m.cluster.expectHealth("True Succeeded")
	})
}

func TestWhatIsDrainedFor(t *testing.T) {
	for name, c := range map[string]struct {
		settings string
		ran      []string
	}{
		"a step that says so":        {`{"steps":[{"name":"a","run":"true","drain":true}]}`, []string{"+cordon", "evict web", "a", "-cordon"}},
		"a reboot that is allowed":   {with(`"reboots":"allow"`, "a reboot=after"), []string{"+cordon", "evict web", "a", "boot", "-cordon"}},
		"a script that reboots":      {with(pool, "a run=reboot reboot=itself"), []string{"+cordon", "evict web", "a", "boot", "-cordon"}},
		"exit code 194":              {with(pool, "a run=exit_194_on_1"), []string{"a", "+cordon", "evict web", "boot", "a", "-cordon"}},
		"no reboot that is deferred": {with(pool+`,"reboots":"defer"`, "a reboot=after"), []string{"a"}},
		"no other step":              {with(pool, "a"), []string{"a"}},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.serve(pod{name: "web"})
				m.send(c.settings)
				time.Sleep(5 * time.Minute)
				m.expectRan(c.ran...)
			})
		})
	}
}

func TestAnOrdinaryBootTakesNoTurnAndDrainsNothing(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve()
		m.update(with(pool, "a when=everyBoot reboot=ifRequired"), "+cordon", "a", "-cordon")
		m.cluster.add(pod{name: "web"})
		m.turns.occupy()
		m.boot("a")
		m.expect(0)
	})
}

func TestHoldOnUpdateWaitsForTheTurn(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve()
		m.turns.occupy()
		m.park(with(`"kubernetes":{"holdOnUpdate":true},`+rollout, "a"))
		m.turns.vacate()
		m.settle()
		m.expectRan("+cordon", "a", "-cordon")
	})
}

func TestANewNodeJoinsWithoutATurn(t *testing.T) {
	test(t, func(m *vm) {
		m.turns.occupy()
		m.update(with(pool, "a reboot=after"), "+cordon", "a", "boot", "-cordon")
		m.expect(0)
	})
}

func TestABlockedDrainLetsGoOfNodeAndTurnAndIsTriedUntilItWorks(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve(pod{name: "db", budget: "quorum"})
		m.send(with(pool, "a reboot=after"))
		time.Sleep(9 * time.Minute)
		m.expectState(status.Transitioning, 0, "DrainBlocked", "default/db", "quorum")
		m.expectHolders("this-vm live")
		time.Sleep(2 * time.Minute)
		m.expectRan("+cordon", "-cordon")
		m.expectState(status.Transitioning, 0, "waiting to try the drain again", "quorum")
		m.expectHolders("")

		time.Sleep(80 * time.Minute)
		m.expect(failure.DrainBlocked, "The run goes on", "quorum")
		m.cluster.remove("db")
		m.settle()
		m.expect(0)
		m.expectHolders("")
	})
}

func TestADeadlineThatIsShorterThanTheDrainFailsNothing(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve(pod{name: "debug", bare: true})
		m.send(with(`"reboots":"allow","deadline":"2m"`, "a reboot=after"))
		time.Sleep(20 * time.Minute)
		m.expectState(status.Transitioning, 0, "default/debug has no controller")
		m.expectRan()
		m.cluster.remove("debug")
		m.settle()
		m.expectRan("+cordon", "a", "boot", "-cordon")
		m.expect(0)
	})
}

func TestARebootByHandEndsTheWaitForABlockedDrain(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve(pod{name: "debug", bare: true})
		m.send(with(pool, "a run=exit_194_on_1"))
		time.Sleep(11 * time.Minute)
		m.expectHolders("this-vm failed")
		m.restart(0)
		time.Sleep(time.Minute)
		m.expectRan("a", "boot", "a")
		m.expect(0)
		m.expectHolders("")
	})
}

func TestAChangeThatBreaksTheKubeletKeepsItsTurn(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve()
		m.set(func() { m.cluster.notReady = true })
		m.update(with(pool, "a reboot=after"), "+cordon", "a", "boot")
		m.expect(failure.NodeNotReady)
		m.expectHolders("this-vm failed")
		m.cluster.expectHealth("False NodeNotReady")
	})
}

func TestTheNodesHealthFollowsUpdatesRefusalsAndBoots(t *testing.T) {
	test(t, func(m *vm) {
		good := func() string { return with(cordon, "a when=everyBoot run=test_disk") }
		m.put("disk", true)
		m.update(good(), "+cordon", "-cordon")
		m.cluster.expectHealth("True Succeeded")
		m.update(with(cordon, "b run=exit_1"), "b")
		m.cluster.expectHealth("False CommandFailed")
		m.update(good())
		m.cluster.expectHealth("True Succeeded")

		m.put("disk", false)
		m.cluster.fail(failure.KubernetesUnavailable)
		m.restart(0)
		time.Sleep(10 * time.Minute)
		m.expectRan("boot")
		m.cluster.fail(0)
		m.settle()
		m.cluster.expectHealth("False CommandFailed")
		m.put("disk", true)
		m.boot()
		m.cluster.expectHealth("True Succeeded")

		m.update(`{"stepz":[]}`)
		m.cluster.expectHealth("False SettingsInvalid")
		m.boot()
		m.cluster.expectHealth("False SettingsInvalid")
	})
}

func TestSettingsThatDropTheKubernetesKeyLeaveNoStaleHealth(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve()
		m.update(with(cordon, "a"), "a")
		m.cluster.fail(failure.KubernetesUnavailable)
		m.update(steps("b run=exit_1"), "b")
		m.expect(failure.CommandFailed)
		m.cluster.expectHealth("True Succeeded")
		m.cluster.fail(0)
		m.settle()
		m.cluster.expectHealth("")
	})
}

func TestSettingsWithATypoHoldANewNodeOnceItRegisters(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.fail(failure.KubernetesUnavailable)
		m.send(with(cordon, "a rebot=after"))
		time.Sleep(10 * time.Minute)
		m.expect(failure.SettingsInvalid)
		m.restart(0)
		m.cluster.fail(0)
		m.settle()
		m.expectRan("boot", "+cordon")
		m.expect(failure.SettingsInvalid, "The node is held.")
		m.cluster.expectHealth("False SettingsInvalid")
		m.update(with(cordon, "a"), "a", "-cordon")
		m.cluster.expectHealth("True Succeeded")
	})
}

func TestSettingsWithATypoLeaveAServingNodeAlone(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve(pod{name: "web"})
		m.update(with(`"kubernetes":{"holdOnUpdate":true}`, "a rebot=after"))
		m.cluster.expectHealth("False SettingsInvalid")
	})
}

func TestATypoInTheKubernetesKeyHoldsNothing(t *testing.T) {
	test(t, func(m *vm) {
		m.update(with(`"kubernetes":{"nodeNane":"other"}`, "a"))
		m.expect(failure.SettingsInvalid)
	})
}

func TestACarriersTypoHoldsANewNodeAndAPersonsDoesNot(t *testing.T) {
	test(t, func(m *vm) {
		files := &request.Files{Public: m.Path("public.json")}
		m.writeSettings(files.Public, with(cordon, "a rebot=after"))
		apply := func(carrier *host.Carrier) {
			_, err := m.app().Submit(m.t.Context(), request.Request{Files: files, Carrier: carrier})
			if !failure.Has(err, failure.SettingsInvalid) {
				m.t.Fatalf("got %v", err)
			}
			m.settle()
		}
		apply(nil)
		m.expectRan()
		apply(&host.Carrier{Kind: host.CloudInit})
		m.expectRan("+cordon")
	})
}

func TestANewNodeIsHeldWhileItsCertificateIsLate(t *testing.T) {
	test(t, func(m *vm) {
		tenant := m.sendSealed(`{`+cordon+`}`, steps("a"))
		time.Sleep(time.Minute)
		m.expectRan("+cordon")
		m.expectState(status.Transitioning, 0, "Waiting for the certificate", "The node is held.")
		m.must(tenant.WriteFiles(m.dir))
		m.settle()
		m.expectRan("a", "-cordon")
		m.expect(0)
	})
}

func TestAnEarlyHoldThatCannotBePlacedDelaysNoStep(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.fail(failure.KubernetesUnavailable)
		tenant := m.sendSealed(`{`+cordon+`}`, steps("a"))
		time.Sleep(time.Minute)
		m.must(tenant.WriteFiles(m.dir))
		time.Sleep(5 * time.Second)
		m.expectRan("a")
	})
}

func TestAFailureBetweenTheDrainAndTheStepStopsTheChange(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve(pod{name: "web", grace: time.Minute})
		m.put("/lock", true)
		m.send(with(pool, "a reboot=after waitFor=/lock"))
		time.Sleep(10 * time.Second)
		m.put("/lock", false)
		time.Sleep(5 * time.Minute)
		m.crash()
		m.settle()
		m.expectRan("+cordon", "evict web")
		m.expect(failure.DeadlineExceeded)
		m.expectHolders("this-vm failed")
	})
}

func TestARefusalReachesTheNodeWhileAnUpdateWaits(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve()
		m.turns.occupy()
		m.send(with(pool, "a"))
		time.Sleep(time.Minute)
		m.send(with(pool, "a rebot=after"))
		time.Sleep(time.Minute)
		m.cluster.expectHealth("False SettingsInvalid")
	})
}

func TestAFaultOfTheRunnerReachesTheNode(t *testing.T) {
	test(t, func(m *vm) {
		m.update(with(cordon, "a"), "+cordon", "a", "-cordon")
		m.onFlush = func() { panic("oops") }
		m.send(with(cordon, "b"))
		m.settle()
		m.cluster.expectHealth("False InternalError")
		m.onFlush = nil
		m.restart(0)
		m.settle()
		m.cluster.expectHealth("True Succeeded")
	})
}

func TestAKubeletMustOutliveAChangeThatDrainsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		wasBroken bool
		code      failure.Code
		holders   string
	}{"the change breaks it": {false, failure.NodeNotReady, "this-vm failed"}, "it was broken before": {true, 0, ""}} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.serve()
				m.set(func() { m.cluster.notReady = c.wasBroken })
				m.send(with(pool, "a run=sleep_10s"))
				time.Sleep(5 * time.Second)
				m.set(func() { m.cluster.notReady = true })
				m.settle()
				m.expect(c.code)
				m.expectHolders(c.holders)
			})
		})
	}
}

func TestARefusalReachesTheNodeWhileTheTurnCannotBeGivenBack(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve()
		m.send(with(pool, "a run=sleep_1m"))
		time.Sleep(30 * time.Second)
		m.turns.edit(func() { m.turns.isForeign = true })
		time.Sleep(5 * time.Minute)
		m.send(with(pool, "a rebot=after"))
		time.Sleep(time.Minute)
		m.cluster.expectHealth("False SettingsInvalid")
	})
}

func TestAServingNodeThatTheFirstReleaseLeftHeldIsStillServing(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("x run=exit_1"), "x")
		m.cluster.serve(pod{name: "db", budget: "quorum"})
		m.set(func() { m.cluster.held = map[settings.Hold]bool{settings.HoldCordon: true} })
		m.must(store.Save(m.store(), "hold", json.RawMessage(`{"holds":[{"hold":"cordon","confirmed":true}]}`)))
		m.update(with(cordon+`,"deadline":"10m"`, "a reboot=after"), "a")
		m.expect(failure.RebootDeferred)
		m.restart(0)
		m.settle()
		m.expectRan("boot", "-cordon")
	})
}

func TestANodeThatHasSucceededIsServingThoughItsClusterIsAway(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a"), "a")
		m.cluster.serve(pod{name: "web"})
		m.cluster.fail(failure.KubernetesUnavailable)
		m.send(steps("b reboot=after"))
		time.Sleep(10 * time.Minute)
		m.expectRan("b")
	})
}

func TestANodeThatTurnsOutToServeTakesATurnForItsNextStep(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve(pod{name: "web"})
		m.cluster.fail(failure.KubernetesUnavailable)
		m.turns.occupy()
		m.send(with(pool, "a run=sleep_1m", "b"))
		time.Sleep(2 * time.Second)
		m.cluster.fail(0)
		time.Sleep(10 * time.Minute)
		m.expectRan("a")
		m.expectState(status.Transitioning, 0, "TurnPending")
	})
}

func TestAScriptThatRebootsHasADrainOfItsOwn(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve()
		m.send(with(pool, "a run=sleep_2m reboot=ifRequired", "b run=reboot reboot=itself"))
		time.Sleep(time.Minute)
		m.cluster.add(pod{name: "debug", bare: true})
		time.Sleep(5 * time.Minute)
		m.expectRan("+cordon", "a")
		m.expectState(status.Transitioning, 0, "default/debug has no controller")
	})
}

func TestABlockedDrainBeforeAnyStepKeepsNoOtherNodeFromTheChange(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve(pod{name: "debug", bare: true})
		m.update(with(pool, "a run=exit_1"), "a")
		m.send(with(`"kubernetes":{"holdOnUpdate":true},`+rollout, "a reboot=after"))
		time.Sleep(12 * time.Minute)
		m.expectRan()
		m.expectHolders("this-vm past")
	})
}

func TestABootStepsRebootIsDeferredOnAServingNodeWhoseUpdateIsNotDone(t *testing.T) {
	test(t, func(m *vm) {
		const allow = cordon + `,"reboots":"allow"`
		m.cluster.serve()
		m.update(with(allow, "b when=everyBoot reboot=ifRequired", "c run=exit_1"), "+cordon", "b", "c")
		m.update(with(allow, "b when=everyBoot reboot=ifRequired"), "-cordon")
		m.cluster.add(pod{name: "web"})
		m.update(with(allow, "b when=everyBoot reboot=ifRequired", "c run=exit_1"), "c")
		m.stop()
		m.set(func() {
			m.boots++
			m.files["reboot-required"] = true
		})
		m.must(m.StartRunner())
		time.Sleep(10 * time.Minute)
		m.expectRan("b")
	})
}

func TestTheNodeSaysWhyItsUpdateWaits(t *testing.T) {
	test(t, func(m *vm) {
		after := func(d time.Duration, want string) {
			m.t.Helper()
			time.Sleep(d)
			m.cluster.expectHealth(want)
		}
		m.cluster.serve()
		m.update(with(pool, "a"), "a")
		m.update(with(pool, "a rebot=after"))
		m.turns.occupy()
		m.send(with(pool, "a run=exit_1"))
		after(time.Minute, "True TurnPending")
		m.turns.edit(func() { m.turns.isForeign = true })
		after(time.Minute, "False TurnsUnavailable")
		m.turns.edit(func() { m.turns.isForeign = false })
		m.turns.vacate()
		after(time.Minute, "False CommandFailed")
		m.turns.occupy()
		m.send(with(pool, "a revision=2"))
		after(time.Minute, "False CommandFailed")
	})
}

func TestARefusalSaysThatTheUpdateBeforeItGoesOn(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve()
		m.turns.occupy()
		m.send(with(pool, "a run=exit_1"))
		time.Sleep(time.Minute)
		m.send(with(pool, "a rebot=after"))
		m.expect(failure.SettingsInvalid, "their update goes on")
		m.turns.vacate()
		m.settle()
		m.expect(failure.SettingsInvalid, "have failed (CommandFailed)")
		m.cluster.expectHealth("False CommandFailed")
	})
}

func TestAPauseGivesBackOnlyATurnThatIsUnused(t *testing.T) {
	for first, holders := range map[string]string{"a reboot=after": "", "a": "this-vm live"} {
		t.Run(first, func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.serve(pod{name: "db", budget: "quorum"})
				m.send(with(pool, first, "b reboot=after"))
				time.Sleep(time.Minute)
				m.must(m.app().Pause(m.t.Context()))
				m.expectHolders(holders)
			})
		})
	}
}

func TestThePlanShowsTheTurnAndTheDrain(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve()
		s, err := settings.Parse(settings.Sections{Public: []byte(with(pool, "a", "b reboot=after"))})
		m.must(err)
		got, err := m.app().Preview(m.t.Context(), s, nil)
		m.must(err)
		if a, b := got[0], got[1]; !a.Turn || a.Drain || !b.Turn || !b.Drain || b.Deferred {
			m.t.Errorf("the plan is %+v", got)
		}
	})
}
