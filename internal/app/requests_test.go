package app_test

import (
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/status"
)

func (m *vm) expectSuperseded(sequence int) {
	m.t.Helper()
	if s := m.status(sequence); s.State != status.Error || s.Code != int(failure.Superseded) {
		m.t.Errorf("sequence %d: %+v", sequence, s)
	}
}

func TestARepeatedEnableRepeatsNothingAndRestoresTheStatus(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a run=sleep_3s when=everyUpdate"))
		time.Sleep(time.Second)
		m.enable()
		m.expectState(status.Transitioning, 0, `Step "a" (1 of 1): running`)
		m.settle()
		m.must(os.Remove(m.agent(0).StatusFile))
		m.enable()
		m.expect(0)
		m.settle()
		m.expectRan("a")
	})
}

func TestARestartedNumberIsToldByItsContent(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a run=sleep_3s", "never"))
		time.Sleep(time.Second)
		m.sequence = -1
		m.send(steps("b"))
		time.Sleep(time.Second)
		m.expectState(status.Transitioning, 0, "earlier settings")
		m.settle()
		m.expectRan("a", "b")
		m.expect(0)
	})
}

func TestNewSettingsLetACommandFinishAndAnswerEveryNumber(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a run=sleep_3s", "never"))
		time.Sleep(time.Second)
		m.send(steps("overtaken"))
		m.update(steps("a run=sleep_3s", "b"), "a", "b")
		m.expect(0)
		m.expectSuperseded(0)
		m.expectSuperseded(1)
	})
}

func TestNewSettingsCancelAWait(t *testing.T) {
	for name, step := range map[string]string{"waitFor": "a waitFor=/never", "retryDelay": "a run=exit_1 retries=1 retryDelay=1h"} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(steps(step))
				time.Sleep(time.Second)
				m.send(steps("b"))
				time.Sleep(time.Second)
				m.expect(0)
				m.expectSuperseded(0)
			})
		})
	}
}

func TestNewSettingsKeepARebootThatIsDue(t *testing.T) {
	for name, next := range map[string]string{"step kept": steps("a run=sleep_3s reboot=after", "b"), "step gone": steps("b")} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(steps("a run=sleep_3s reboot=after"))
				time.Sleep(time.Second)
				m.update(next, "a", "boot", "b")
				m.expect(0)
			})
		})
	}
}

func TestSettingsStuckBehindACommandThatHangsStillGetAnAnswer(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("long run=sleep_20s"))
		time.Sleep(time.Second)
		m.update(with(`"deadline":"5s"`, "a"), "long")
		m.expect(failure.DeadlineExceeded, "earlier settings")
	})
}

func TestBadSettingsLeaveARunAlone(t *testing.T) {
	for name, c := range map[string]struct {
		file string
		code failure.Code
	}{
		"empty":        {"", failure.SettingsInvalid},
		"half-written": {`{"runtimeSettings":[{"hand`, failure.SettingsUnreadable},
		"invalid":      {`{"runtimeSettings":[{"handlerSettings":{"publicSettings":{"stesp":[]}}}]}`, failure.SettingsInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(steps("a run=sleep_3s", "b"))
				time.Sleep(time.Second)
				m.sendFile([]byte(c.file))
				m.settle()
				m.expect(c.code, "Settings refused")
				m.expectRan("a", "b")
				if s := m.status(0); s.State != status.Success {
					t.Errorf("the earlier number has %+v", s)
				}
			})
		})
	}
}

func TestSettingsThatAreGoneAfterARebootLoseNoProgress(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a reboot=after", "b"))
		time.Sleep(time.Second)
		path := m.agent(0).SettingsFile
		m.must(os.Rename(path, path+".aside"))
		m.must(os.RemoveAll(m.Path("state/checkpoint/settings")))
		m.settle()
		m.expect(failure.StateUnreadable)
		m.must(os.Rename(path+".aside", path))
		m.enable()
		m.settle()
		m.expectRan("a", "boot", "b")
		m.expect(0)
	})
}

func TestDisablePausesAtABoundaryEvenAcrossABoot(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a run=sleep_3s", "b"))
		time.Sleep(time.Second)
		m.must(m.app().Pause(m.t.Context()))
		m.expectState(status.Transitioning, 0, "Paused")
		m.restart(0)
		m.settle()
		m.expectRan("a", "boot")
		m.enable()
		m.settle()
		m.expectRan("b")
		m.expect(0)
	})
}

func TestDisableDoesNotWaitOutALongStep(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a run=sleep_40s;touch_done"))
		time.Sleep(time.Second)
		m.must(m.app().Pause(m.t.Context()))
		if m.has("done") {
			t.Error("it waited for the step")
		}
		m.settle()
		m.expect(0)
	})
}

func TestTheAgentsRepeatedEnableDoesNotUndoAnApply(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a"), "a")
		m.apply(steps("a revision=by-hand"), "")
		m.settle()
		m.enable()
		m.settle()
		m.expectRan("a")
		m.expect(0)
		m.update(steps("a"), "a")
	})
}

func TestARefusalEndsWhenTheAgentGoesBackToTheSettingsThatAnApplyDisplaced(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a"), "a")
		id := m.apply(steps("b"), "{}")
		m.settle()
		m.update(`{"stesp":[]}`, "b")
		m.sequence--
		m.enable()
		m.settle()
		m.expect(0)
		m.expectRan()
		if latest := m.observe(); latest.Request != id {
			m.t.Errorf("the latest request is %d, want the apply's, %d", latest.Request, id)
		}
	})
}

func TestARefusalKeepsTheStatusOfANumberWhoseEarlierSettingsStillWaited(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a run=sleep_1m"))
		m.expectRan("a")
		m.send(steps("b"))
		refused := m.sequence
		m.sequence--
		m.send(`{"stesp":[]}`)
		m.send(steps("c"))
		m.settle()
		if got := m.status(refused); got.Code != int(failure.SettingsInvalid) {
			m.t.Errorf("the refusal has become %q", got.Message)
		}
	})
}

func TestTheRepeatOfARefusalDoesNotHideALaterApply(t *testing.T) {
	test(t, func(m *vm) {
		m.update(`{"stesp":[]}`)
		m.apply(steps("a"), "{}")
		m.settle()
		m.enable()
		m.settle()
		m.expect(failure.SettingsInvalid)
		m.expectObserved(report.Succeeded)
	})
}

func TestDisableDoesNotPauseAnApply(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a"), "a")
		m.apply(steps("b run=sleep_3s", "c"), "{}")
		time.Sleep(time.Second)
		m.must(m.app().Pause(m.t.Context()))
		m.settle()
		m.expectRan("b", "c")
	})
}

func TestApplyJoinsItsOwnRunAndIsAnUpdateAfterIt(t *testing.T) {
	test(t, func(m *vm) {
		settings := steps("a run=sleep_3s when=everyUpdate")
		first := m.apply(settings, "")
		time.Sleep(time.Second)
		if second := m.apply(settings, ""); second != first {
			t.Errorf("request %d did not join %d", second, first)
		}
		m.settle()
		m.expectRan("a")
		r, err := m.app().Follow(m.t.Context(), m.apply(settings, ""), func(report.Report) bool { return false })
		if err != nil || r.State != report.Succeeded {
			t.Errorf("%+v, %v", r, err)
		}
		m.expectRan("a")
	})
}

func TestAnotherVMsStateIsDropped(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a when=once", "b when=everyBoot"), "a", "b")
		m.set(func() { m.id = "vm-2" })
		m.restart(0)
		m.settle()
		m.expectRan("boot")
		m.enable()
		m.settle()
		m.expectRan("a", "b")
	})
}

func TestDamagedStateIsAnErrorAndNeverAFreshStart(t *testing.T) {
	for _, record := range []string{"header.json", "journal"} {
		t.Run(record, func(t *testing.T) {
			test(t, func(m *vm) {
				m.update(steps("a"), "a")
				m.must(os.Truncate(filepath.Join(m.StateDir(), "checkpoint", record), 9))
				m.update(steps("a"))
				m.expect(failure.StateUnreadable, record+" is damaged", "afterboot clean")
				m.must(m.app().Clean(m.t.Context()))
				m.update(steps("a"), "a")
			})
		})
	}
}

func TestStateThatIsDeletedUnderAStepEndsTheRunWithAnError(t *testing.T) {
	for _, path := range []string{"", "checkpoint"} {
		t.Run(path, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(steps("a run=sleep_1m", "b"))
				time.Sleep(1500 * time.Millisecond)
				synctest.Wait()
				m.must(os.RemoveAll(filepath.Join(m.StateDir(), path)))
				m.settle()
				m.expectRan("a")
				m.expect(failure.StateUnreadable, "deleted", "afterboot clean")
			})
		})
	}
}

func TestRemovalLeavesNothing(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a run=sleep_1h"))
		time.Sleep(time.Second)
		m.must(m.app().Remove(m.t.Context()))
		for _, dir := range []string{m.StateDir(), m.RunDir()} {
			if _, err := os.Stat(dir); err == nil {
				t.Errorf("%s is still there", dir)
			}
		}
	})
}

func TestARunnerThatStartsDuringARemovalRunsNothingAndLeavesNoState(t *testing.T) {
	for moment := range 6 { // each folder that a removal empties
		t.Run(strconv.Itoa(moment), func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(steps("a run=sleep_1h"))
				time.Sleep(time.Second)
				var folders atomic.Int64
				m.set(func() {
					m.onRemoveTree = func() {
						if folders.Add(1) == int64(moment)+1 {
							m.must(m.StartRunner())
							synctest.Wait()
						}
					}
				})
				m.must(m.app().Remove(m.t.Context()))
				m.settle()
				m.expectRan("a")
				if _, err := os.Stat(m.StateDir()); err == nil || folders.Load() <= int64(moment) {
					t.Errorf("after %d folders, the state's is: %v", folders.Load(), err)
				}
			})
		})
	}
}

func TestRefusedSettingsNeitherCancelWaitingOnesNorKeepAPause(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a run=sleep_40s", "obsolete"))
		time.Sleep(time.Second)
		m.send(steps("b"))
		m.must(m.app().Pause(m.t.Context()))
		m.update(`{"stepz":1}`, "a", "b")
		m.expect(failure.SettingsInvalid)
		if s := m.status(1); s.State != status.Success {
			t.Errorf("the valid settings have %+v", s)
		}
	})
}

func TestAnAgentsRequestThatApplyOvertookStaysOvertaken(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a run=sleep_3s"))
		time.Sleep(time.Second)
		m.send(steps("overtaken"))
		m.apply(steps("b"), "")
		m.settle()
		m.enable()
		m.settle()
		m.expectRan("a", "b")
		m.expect(failure.Superseded)
	})
}

func TestAJournalThatIsDeletedUnderAStepIsWrittenAgain(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a run=sleep_1m", "b"))
		time.Sleep(1500 * time.Millisecond)
		synctest.Wait()
		m.must(os.Remove(m.Path("state/checkpoint/journal")))
		m.settle()
		m.expect(0)
		m.update(steps("a run=sleep_1m", "b"), "a", "b")
		m.expect(0, "2 skipped")
	})
}

func TestADamagedWitnessIsWrittenAgain(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a"), "a")
		m.must(os.Truncate(filepath.Join(m.StateDir(), "checkpoint", "journal.witness"), 9))
		m.enable()
		m.expect(0)
		m.update(steps("a", "b"), "b")
	})
}

func TestAFolderThatCannotGoKeepsNoCheckpointAlive(t *testing.T) {
	for name, forget := range map[string]func(*vm){
		"removal": func(m *vm) { _ = m.app().Remove(m.t.Context()) },
		"clean":   func(m *vm) { _ = m.app().Clean(m.t.Context()) },
		"a clone": func(m *vm) { m.set(func() { m.id = "vm-2" }) },
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.update(steps("a run=touch_mount"), "a")
				forget(m)
				m.update(steps("b"), "b")
				m.set(func() { m.files["mount"] = false })
				m.update(steps("a run=touch_mount"), "a")
			})
		})
	}
}

func TestTheAgentsRepeatedEnableLeavesAnApplyItsTurn(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a run=sleep_10s", "b"))
		time.Sleep(time.Second)
		m.apply(steps("mine"), `{}`)
		m.enable()
		m.settle()
		m.expectRan("a", "mine")
		m.expectSuperseded(0)
	})
}

func TestTheTimeThatAnUpdateWaitsForAStepCountsAcrossThatStepsReboot(t *testing.T) {
	test(t, func(m *vm) {
		const a = "a run=sleep_70s;reboot;sleep_1h reboot=itself"
		m.send(steps(a))
		time.Sleep(20 * time.Second)
		m.send(with(`"deadline":"1m"`, a, "b run=sleep_1h"))
		time.Sleep(55*time.Second + bootTime)
		m.expectState(status.Transitioning, 0)
		time.Sleep(10 * time.Second)
		m.expect(failure.DeadlineExceeded)
	})
}
