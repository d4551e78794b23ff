package app_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/store"
)

// These are about what one list's waits, faults and removal may cost another.

func TestPackageLockOfAnotherListsCommandUsesNoDeadline(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo("gpu", steps("apt run=sleep_20m")) // holds the package lock meanwhile
		m.applyTo("edr", with(`"deadline":"15m"`, "b waitFor=package-lock"))
		time.Sleep(20*time.Minute - 3*time.Second)
		m.put("package-lock", true)
		m.settle()
		m.expectList("edr", report.Succeeded)
	})
}

func TestRebootBehindAnotherListsAptUsesNoDeadline(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo("edr", with(`"deadline":"10m"`, "a run=sleep_1m reboot=after"))
		m.applyTo("gpu", steps("apt run=touch_apt-at-work;sleep_20m"))
		m.put("apt-at-work", true)
		time.Sleep(21*time.Minute - 3*time.Second)
		m.put("apt-at-work", false)
		m.settle()
		m.expectList("edr", report.Succeeded)
	})
}

func TestTheWaitForTheFloorLeavesARebootItsPatience(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo("edr", steps("a run=sleep_1m reboot=after"))
		m.applyTo("gpu", steps("b run=sleep_35m"))
		time.Sleep(35*time.Minute + 50*time.Second)
		m.put("apt-at-work", true) // apt-daily, a few seconds before b ends
		time.Sleep(time.Minute)
		m.expectRan("a", "b")
	})
}

type upgraded struct{ *vm }

func (u upgraded) Replaced() bool { return u.has("replaced") }

func TestAnUpgradeBehindAnotherListsCommandAnswersAzure(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a"), "a")
		m.set(func() { m.shuttingDown = true }) // so that no other runner starts
		m.applyTo("slow", with(`"deadline":"5h"`, "b run=sleep_4h"))
		m.set(func() { m.shuttingDown = false })
		ctx, cancel := context.WithCancel(context.Background())
		m.set(func() { m.runners = append(m.runners, cancel) })
		a := m.app()
		a.Machine = upgraded{m}
		m.running.Go(func() {
			_ = a.Run(ctx, func(store.Place, request.Request) (logrus.FieldLogger, func()) {
				log := logrus.New()
				log.SetOutput(io.Discard)
				return log, func() {}
			})
		})
		time.Sleep(time.Minute)
		m.expectRan("b")
		m.put("replaced", true)
		m.send(with(reporting("logs", "v2"), "c"))
		time.Sleep(86 * time.Minute)
		m.expectEntry("logs", "v2 failed DeadlineExceeded")
		m.expect(failure.DeadlineExceeded, `a command of list "slow"`, "The run goes on")
	})
}

func TestAPersonsApplyRetriesAPodsFailureDuringBootSteps(t *testing.T) {
	test(t, func(m *vm) {
		list := steps("mount when=everyBoot run=sleep_1m", "a run=exit_1")
		m.carryTo("edr", list, &host.Carrier{Kind: host.Pod, Deployment: "uid"})
		m.settle()
		m.expectRan("mount", "a")
		m.restart(0)
		time.Sleep(10 * time.Second)
		m.applyTo("edr", list)
		m.settle()
		m.expectRan("boot", "mount", "a")
	})
}

func TestNoRebootCutsARemovalOff(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo("one", steps("a run=sleep_1m reboot=after"))
		m.applyTo("hung", with(reporting("logs", "v1"), "b run=sleep_1h"))
		time.Sleep(5 * time.Minute)
		m.storage.set(func() { m.storage.hangs = true })
		done := make(chan struct{})
		go func() { _ = m.app().For("hung").Uninstall(context.Background()); close(done) }()
		time.Sleep(5 * time.Second)
		if m.ShuttingDown() && m.app().For("hung").Place.Exists() {
			m.t.Error("the machine is going down, and the removal has yet to drop the list")
		}
		<-done
		m.settle()
	})
}

func TestAnotherListsRebootSparesSecretsInMemory(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo("one", steps("a run=sleep_1m reboot=after"))
		p := newPiped(byPerson, steps("b run=sleep_2m", "c"+useToken))
		_, _, err := p.submit(m)
		m.must(err)
		m.settle()
		m.expectList(listname.Default, report.Succeeded)
	})
}

func TestANewVMNeedsNoTurnForItsSecondList(t *testing.T) {
	test(t, func(m *vm) {
		m.set(func() { m.provisioned = time.Now() })
		m.applyTo("web", with(rollout, "a"))
		m.turns.occupy()
		m.applyTo("edr", steps("b reboot=after"))
		time.Sleep(2 * time.Minute)
		m.expectList("edr", report.Succeeded)
	})
}

func TestAWaitForAnotherListsCarrierUsesNoDeadline(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo("one", with(`"deadline":"5m"`, "a run=sleep_1m reboot=after"))
		m.carry(host.Extension, steps("b run=sleep_6m"))
		m.touch("carrier-gone")
		m.settle()
		m.expectList("one", report.Succeeded)
	})
}

func TestARefusalKeepsNoPipedSecret(t *testing.T) {
	const secret = "first-secret-0001"
	for name, input := range map[string]string{
		"key":    "secrets: {TOKEN " + secret + "}",
		"key2":   "secrets: {TOKEN:" + secret + "}",
		"top":    "{" + secret + ": 1}",
		"scalar": secret,
		"alias":  "secrets: {TOKEN: *" + secret + "}",
		"tag":    "secrets: {TOKEN: !" + secret + " }",
		"url":    `{"secrets":{"TOKEN":"` + secret + `"},"stepsFrom":"ftp://x/` + secret + `"}`,
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				files := &request.Files{Public: m.Path("p.json"), Protected: request.StandardInput, Input: input}
				m.writeSettings(files.Public, with(reporting("logs", "v1"), "a"+useToken))
				_, err := m.app().Submit(m.t.Context(), request.Request{Files: files, Carrier: &host.Carrier{Kind: host.Pod}})
				m.settle()
				cause := m.entry("logs", listname.Default).Cause
				if found := m.filesWith(secret); len(found) > 0 || strings.Contains(cause, secret) {
					m.t.Errorf("files %q, blob %q (%v)", found, cause, err)
				}
			})
		})
	}
}

func TestSettingsThatComeWhileAWorkerGivesUpAreRun(t *testing.T) {
	test(t, func(m *vm) {
		m.storage.set(func() { m.storage.isDown = true })
		m.onFlush = func() {
			if !m.has("mended") {
				panic("a bug")
			}
		}
		m.send(with(reporting("logs", "v1"), "a"))
		time.Sleep(15 * time.Second)
		m.expect(failure.InternalError)
		m.put("mended", true)
		m.send(with(reporting("logs", "v2"), "b"))
		m.settle()
		m.expect(0)
	})
}
