package app_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fleet"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/status"
)

const account = "https://acct.blob.core.windows.net/"

// reporting returns the keys for an outputUri in the account, and for a label.
func reporting(path, label string) string {
	return fmt.Sprintf(`"outputUri":%q,"label":%q`, account+path, label)
}

func (m *vm) entry(path string, list listname.Name) (found storedEntry) {
	m.storage.set(func() { found = m.storage.blobs[account+path+"/status/this-vm/"+string(list)+".json"] })
	return found
}

// summary is like "v1 failed a CommandFailed".
func summary(e fleet.Entry) string {
	return strings.Join(strings.Fields(fmt.Sprint(e.Label, " ", e.Outcome, " ", e.Step, " ", e.CodeName)), " ")
}

// expectEntry checks the default list's entry, after the time that progress may take to get there.
func (m *vm) expectEntry(path, want string) {
	m.t.Helper()
	time.Sleep(7 * time.Second)
	if got := summary(m.entry(path, listname.Default).Entry); got != want {
		m.t.Fatalf("%s has %q, want %q", path, got, want)
	}
}

// written returns the entries that have arrived since it was last called.
func (m *vm) written() (entries []fleet.Entry) {
	m.storage.set(func() {
		entries = m.storage.written
		m.storage.written = nil
	})
	return entries
}

func (m *vm) expectOutcomes(want ...fleet.Outcome) {
	m.t.Helper()
	var got []fleet.Outcome
	for _, entry := range m.written() {
		got = append(got, entry.Outcome)
	}
	if diff := cmp.Diff(want, slices.Compact(got)); diff != "" {
		m.t.Errorf("the outcomes that arrived (-want +got):\n%s", diff)
	}
}

func (m *vm) runnerIsUp() (up bool) {
	home := m.app().Place.Home
	m.must(home.Locked(func() (err error) {
		up, err = home.RunnerIsUp()
		return err
	}))
	return up
}

// carryRefused has a carrier bring settings that are refused.
func (m *vm) carryRefused(public string, carrier *host.Carrier) {
	m.t.Helper()
	files := &request.Files{Public: m.Path("carried.json")}
	m.writeSettings(files.Public, public)
	if _, err := m.app().Submit(m.t.Context(), request.Request{Files: files, Carrier: carrier}); !failure.Has(err, failure.SettingsInvalid) {
		m.t.Fatalf("want a refusal, got %v", err)
	}
}

func TestTheFleetHearsOfTheStartTheRebootAndTheOutcome(t *testing.T) {
	test(t, func(m *vm) {
		m.update(with(reporting("logs", "v1"), "a run=sleep_1s reboot=after", "b run=sleep_1s"), "a", "boot", "b")
		m.expectOutcomes(fleet.Running, fleet.Rebooting, fleet.Running, fleet.Succeeded)
		first := m.entry("logs", listname.Default)

		m.boot()
		m.enable()
		m.settle()
		m.expectOutcomes()

		m.update(with(reporting("logs", "v2"), "a run=sleep_1s reboot=after", "b run=sleep_1s"))
		m.expectEntry("logs", "v2 succeeded")
		if second := m.entry("logs", listname.Default); !second.Received.After(first.Received) || second.Logs != "1" {
			t.Errorf("after %+v came %+v", first, second)
		}
	})
}

func TestANewLabelIsNoNewChangeForTheTurns(t *testing.T) {
	test(t, func(m *vm) {
		m.serve("a")
		m.update(with(rollout+","+reporting("logs", "v1"), "a run=exit_1"), "a")
		m.turns.giveAway()
		m.send(with(rollout+","+reporting("logs", "v2"), "a run=exit_1"))
		m.expectEntry("logs", "v2 waiting a TurnPending")
	})
}

func TestABootStepsFailureAndItsMendingAreHeardOfUnderTheFirstTime(t *testing.T) {
	test(t, func(m *vm) {
		m.put("disk", true)
		m.update(with(reporting("logs", "v1"), "mount when=everyBoot run=test_disk"))
		received := m.entry("logs", listname.Default).Received
		m.put("disk", false)
		m.boot()
		m.expectEntry("logs", "v1 failed mount CommandFailed")
		m.put("disk", true)
		m.boot()
		m.enable()
		m.expectEntry("logs", "v1 succeeded")
		if again := m.entry("logs", listname.Default).Received; !again.Equal(received) {
			t.Errorf("settings of %v now seem to be of %v", received, again)
		}
	})
}

func TestAMachineAtWorkIsNeverQuietAndWritesSeldom(t *testing.T) {
	test(t, func(m *vm) {
		expectHeartbeats := func(want string) {
			t.Helper()
			m.expectEntry("logs", want)
			m.written()
			time.Sleep(11 * time.Minute)
			if beats := len(m.written()); beats < 2 || beats > 3 {
				t.Errorf("%s: %d entries in 11 minutes", want, beats)
			}
		}
		m.serve("a")
		m.turns.occupy()
		m.send(with(rollout+","+reporting("logs", "v2"), "a run=sleep_20m"))
		expectHeartbeats("v2 waiting a TurnPending")
		m.turns.vacate()
		time.Sleep(5 * time.Minute)
		expectHeartbeats("v2 running a")
	})
}

func TestManyQuickStepsAreFewEntries(t *testing.T) {
	test(t, func(m *vm) {
		var list []string
		for i := range 20 {
			list = append(list, fmt.Sprintf("s%d run=sleep_1s", i))
		}
		m.send(with(reporting("logs", "v1"), list...))
		m.settle()
		if entries := len(m.written()); entries > 8 {
			t.Errorf("%d entries in 20 seconds", entries)
		}
	})
}

func TestAPauseAndNewerSettingsAreHeardOf(t *testing.T) {
	test(t, func(m *vm) {
		m.send(with(reporting("logs", "v1"), "a run=sleep_10s", "b run=sleep_1m", "c"))
		m.expectEntry("logs", "v1 running a")
		m.must(m.app().Pause(m.t.Context()))
		m.expectEntry("logs", "v1 paused")
		m.enable()
		m.expectEntry("logs", "v1 running b")
		m.send(with(reporting("logs", "v2"), "d run=exit_1"))
		m.settle()
		m.expectEntry("logs", "v2 failed d CommandFailed")
		if slices.ContainsFunc(m.written(), func(e fleet.Entry) bool { return e.Code == failure.Superseded }) {
			t.Error("the earlier settings' end took the place of the newer ones")
		}
	})
}

func TestARefusalGoesToItsOwnOutputURIAndToThatInForce(t *testing.T) {
	test(t, func(m *vm) {
		m.update(with(reporting("logs", "v0"), "a when=never"))
		m.expectEntry("logs", "v0 refused SettingsInvalid")
		m.update(with(reporting("logs", "v1"), "a"), "a")

		m.update(with(reporting("other", "v2"), "a when=never"))
		m.expectEntry("other", "v2 refused SettingsInvalid")
		m.expectEntry("logs", "v2 refused SettingsInvalid")
		m.update(with(reporting("logs?sig=expired", "v3"), "a when=never"))
		m.expectEntry("logs", "v3 refused SettingsInvalid")
		m.sendFile([]byte("no settings file"))
		m.settle()
		m.expectEntry("logs", "refused SettingsUnreadable")

		m.update(with(`"outputUri":"https://files.example/logs","label":"v4"`, "a"))
		m.expectEntry("logs", "v4 refused SettingsInvalid")
		if len(m.storage.blobs) != 2 {
			t.Errorf("an outputUri that is no blob storage was written to: %v", m.storage.blobs)
		}
	})
}

func TestALateCertificateIsHeardOf(t *testing.T) {
	test(t, func(m *vm) {
		tenant := m.sendSealed("{"+reporting("logs", "v1")+"}", steps("a"))
		m.expectEntry("logs", "v1 running CertificateMissing")
		m.must(tenant.WriteFiles(m.dir))
		m.expectEntry("logs", "v1 succeeded")

		m.sendSealed(`{"deadline":"5s","label":"v2"}`, steps("a"))
		m.settle()
		m.expectEntry("logs", "v2 refused CertificateMissing")
	})
}

func TestACarriersRefusalIsHeardOfAndAPersonsIsNot(t *testing.T) {
	test(t, func(m *vm) {
		carrier := &host.Carrier{Kind: host.Extension, Name: "Custom Script"}
		m.carryRefused(with(reporting("logs", "typed"), "a when=never"), nil)
		m.expectEntry("logs", "")
		m.carryRefused(with(reporting("logs", "v1"), "a when=never"), carrier)
		m.expectEntry("logs", "v1 refused SettingsInvalid")
		m.carryTo(listname.Default, with(reporting("logs", "v2"), "a"), carrier)
		m.expectEntry("logs", "v2 succeeded")

		m.storage.set(func() { m.storage.isDown = true })
		m.carryRefused(with(reporting("logs", "v3"), "a when=never"), carrier)
		m.must(os.Remove(m.Path("carried.json")))
		m.settle()
		m.storage.set(func() { m.storage.isDown = false })
		m.restart(0)
		m.expectEntry("logs", "v3 refused SettingsInvalid")
	})
}

func TestTheRunnersOwnFaultIsHeardOf(t *testing.T) {
	test(t, func(m *vm) {
		m.onFlush = func() { panic("a bug") }
		m.update(with(reporting("logs", "v1"), "a run=sleep_1m"), "a") // a runner that ends before enable has seen it is started again
		m.expectEntry("logs", "v1 failed InternalError")
	})
}

func TestAnUpdateThatMeetsDamagedStateIsHeardOf(t *testing.T) {
	test(t, func(m *vm) {
		m.update(with(reporting("logs", "v1"), "a"), "a")
		m.must(os.Remove(filepath.Join(m.app().Place.Checkpoint(), "journal")))
		m.update(with(reporting("logs", "v2"), "a"))
		m.expectEntry("logs", "v2 failed StateUnreadable")
	})
}

func TestAPlaceThatIsLeftHearsSo(t *testing.T) {
	test(t, func(m *vm) {
		m.update(with(reporting("old?sig=first", "v1"), "a"), "a")
		m.update(with(reporting("old?sig=second", "v2"), "a"))
		if slices.ContainsFunc(m.written(), func(e fleet.Entry) bool { return e.Outcome == fleet.Removed }) {
			t.Error("a new SAS was taken for a new place")
		}
		m.update(with(reporting("new", "v3"), "a"))
		m.expectEntry("old", "removed")
		m.expectEntry("new", "v3 succeeded")
		m.update(steps("a"))
		m.expectEntry("new", "removed")
		m.written()
		m.update(steps("a when=never"))
		m.expectOutcomes()
	})
}

func TestEachListHasItsOwnEntryAndLogsUntilItIsRemoved(t *testing.T) {
	test(t, func(m *vm) {
		m.applyTo(listname.Default, with(reporting("logs", "v1"), "a"))
		m.applyTo("edr", with(reporting("logs", "e1"), "a run=exit_1"))
		m.settle()
		var logs []string
		m.storage.set(func() { logs = m.storage.logs })
		if diff := cmp.Diff([]string{"apply-1/a.log", "lists/edr/apply-1/a.log"}, logs); diff != "" {
			t.Error(diff)
		}
		if edr := m.entry("logs", "edr"); summary(edr.Entry) != "e1 failed a CommandFailed" || !strings.Contains(edr.Advice, "--name edr") {
			t.Errorf("got %+v", edr)
		}
		m.must(m.app().For("edr").Remove(m.t.Context()))
		m.expectEntry("logs", "v1 succeeded")
		if edr := m.entry("logs", "edr"); edr.Outcome != fleet.Removed {
			t.Errorf("got %+v", edr)
		}
	})
}

func TestAnOutcomeThatAnOutageKeepsBackStaysOwed(t *testing.T) {
	for name, chance := range map[string]func(*vm){"a boot": func(m *vm) { m.restart(0) }, "enable": (*vm).enable} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(with(reporting("logs", "v1"), "a run=sleep_10s"))
				m.expectEntry("logs", "v1 running a")
				m.storage.set(func() { m.storage.isDown = true })
				time.Sleep(6 * time.Second)
				m.expect(0, "the machine's state had not reached outputUri (UploadFailed)")
				time.Sleep(time.Hour + time.Minute)
				if m.runnerIsUp() {
					t.Error("the runner is still up")
				}
				m.storage.set(func() { m.storage.isDown = false })
				chance(m)
				m.expectEntry("logs", "v1 succeeded")
			})
		})
	}
}

func TestAMachineThatFinishesBeforeItsRoleAppliesIsHeardOf(t *testing.T) {
	test(t, func(m *vm) {
		m.storage.set(func() { m.storage.isDown = true })
		m.send(with(reporting("logs", "v1"), "a"))
		time.Sleep(30 * time.Minute)
		m.storage.set(func() { m.storage.isDown = false })
		time.Sleep(2 * time.Minute)
		m.expectEntry("logs", "v1 succeeded")
		if m.runnerIsUp() {
			t.Error("the runner is still up")
		}
	})
}

func TestAnEntryThatIsOwedHoldsUpNoUpdateAndNoClean(t *testing.T) {
	test(t, func(m *vm) {
		m.storage.set(func() { m.storage.isDown = true })
		m.send(with(reporting("logs", "v1"), "a"))
		time.Sleep(time.Minute)
		m.send(with(reporting("logs", "v2"), "b"))
		time.Sleep(time.Second)
		m.expectRan("a", "b")
		time.Sleep(time.Minute)
		m.must(m.app().Clean(m.t.Context()))
		time.Sleep(time.Second + 2*poll.Slowest)
		if m.runnerIsUp() || m.app().Place.Exists() {
			t.Error("the runner or the state is left")
		}
	})
}

func TestCleanRightAfterTheResultTakesTheMachineOutOfTheView(t *testing.T) {
	test(t, func(m *vm) {
		id := m.apply(with(reporting("logs", "v1"), "a run=sleep_1s"), "")
		_, err := m.app().Follow(m.t.Context(), id, func(report.Report) bool { return false })
		m.must(err)
		if !m.runnerIsUp() {
			m.t.Fatal("the runner has gone, so there is nothing to wait for")
		}
		m.must(m.app().Clean(m.t.Context()))
		m.expectEntry("logs", "removed")
	})
}

func TestAnOutcomeThatAShutdownCutsOffStaysOwed(t *testing.T) {
	test(t, func(m *vm) {
		m.update(with(reporting("logs", "v1"), "a"), "a")
		m.storage.set(func() { m.storage.hangs = true })
		m.send(with(reporting("logs", "v2"), "a"))
		time.Sleep(31 * time.Second)
		m.expect(0)
		m.stop()
		m.storage.set(func() { m.storage.hangs = false })
		m.boot()
		m.expectEntry("logs", "v2 succeeded")
	})
}

func TestStorageThatHangsDelaysARebootAndTheStatusByThirtySecondsEach(t *testing.T) {
	test(t, func(m *vm) {
		const bound = 30*time.Second + time.Millisecond
		m.storage.hangs = true
		m.send(with(reporting("logs", "v1"), "a reboot=after", "b"))
		time.Sleep(bound)
		if !m.ShuttingDown() {
			t.Fatal("the reboot is late")
		}
		time.Sleep(bootTime + bound)
		m.expect(0, "logs of 2 steps were not uploaded", "state had not reached outputUri")
		time.Sleep(time.Hour + bound)
		if m.runnerIsUp() {
			t.Error("the runner is still up")
		}
	})
}

func TestAnEntryThatArrivesLateDoesNotReplaceANewerOne(t *testing.T) {
	test(t, func(m *vm) {
		m.send(with(reporting("logs", "v1"), "a run=sleep_10s", "b run=sleep_1m"))
		m.expectEntry("logs", "v1 running a")
		m.storage.set(func() { m.storage.hangs = true })
		time.Sleep(30 * time.Second)
		m.expectState(status.Transitioning, 0)
		m.storage.set(func() { m.storage.hangs = false })
		m.settle()
		m.storage.set(func() {
			refused := 0
			for _, arrive := range m.storage.held {
				if arrive() != nil {
					refused++
				}
			}
			if refused == 0 {
				t.Error("no entry was held up and then refused")
			}
		})
		m.expectEntry("logs", "v1 succeeded")
	})
}
