package app_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/step/wait"
	"github.com/afterboot/afterboot/settings"
	"github.com/afterboot/afterboot/status"
)

func (m *vm) HoldKubelet() (bool, error) {
	m.set(func() { m.cluster.change(settings.HoldKubelet, true) })
	return false, nil
}

func (m *vm) ReleaseKubelet() (bool, error) {
	m.set(func() { m.cluster.change(settings.HoldKubelet, false) })
	return true, nil
}

func (m *vm) KubeletHeld() bool {
	return get(m, func() bool { return m.cluster.held[settings.HoldKubelet] })
}

func (m *vm) RunsPods() bool {
	isRunning := func(p pod) bool { return p.ends.IsZero() || time.Now().Before(p.ends) }
	return get(m, func() bool { return m.cluster.hasDaemons || slices.ContainsFunc(m.cluster.pods, isRunning) })
}

const cordon = `"kubernetes":{}`

func (m *vm) signal(result wait.Result, want plan.Hearing) {
	m.t.Helper()
	if heard, err := m.app().Signal(m.t.Context(), "w", "", wait.Answer{Result: result}); err != nil || heard != want {
		m.t.Fatalf("got %d, %v; want %d", heard, err, want)
	}
}

func TestTheHoldSpansStepsRebootsAndFailures(t *testing.T) {
	test(t, func(m *vm) {
		m.update(with(cordon, "a reboot=after", "b run=exit_1"), "+cordon", "a", "boot", "b")
		m.expect(failure.CommandFailed, "The node is held.")
		m.restart(0)
		m.settle()
		m.update(with(cordon, "a reboot=after", "b"), "boot", "b", "-cordon")
		m.expect(0)
	})
}

func TestAServingNodeIsNeitherHeldNorRebootedUnlessAsked(t *testing.T) {
	test(t, func(m *vm) {
		m.update(with(cordon, "a when=everyBoot"), "+cordon", "a", "-cordon")
		m.update(with(cordon+`,"deadline":"5s"`, "b run=reboot reboot=itself"))
		m.expect(failure.RebootDeferred)
		m.update(with(cordon+`,"deadline":"5s"`, "b reboot=after"), "b")
		m.expect(failure.RebootDeferred)
		m.update(with(`"kubernetes":{"holdOnUpdate":true},"reboots":"allow"`, "a when=everyBoot", "b reboot=after"),
			"+cordon", "boot", "a", "-cordon")
		m.restart(0)
		m.settle()
		m.expectRan("boot", "a")
	})
}

func TestStepsGoOnWithoutAClusterAndSuccessWaitsForIt(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.fail(failure.KubernetesUnavailable)
		m.send(with(cordon, "a run=sleep_5s", "b run=sleep_5s"))
		time.Sleep(2 * time.Second)
		m.expectState(status.Transitioning, 0, "not held yet (KubernetesUnavailable): the cluster has trouble")
		m.cluster.fail(0)
		time.Sleep(5 * time.Second)
		m.cluster.fail(failure.KubernetesUnavailable)
		time.Sleep(10 * time.Second)
		m.expectState(status.Transitioning, 0, "Releasing the node. Still trying (KubernetesUnavailable)")
		m.cluster.fail(0)
		m.settle()
		m.expectRan("a", "+cordon", "b", "-cordon")
		m.expect(0)
	})
}

func TestNeitherHoldNorReleaseAsksAgainBeforeRetryAfter(t *testing.T) {
	test(t, func(m *vm) {
		expectCalls := func(after time.Duration, want int) {
			time.Sleep(after)
			if got := get(m, func() int { return m.cluster.calls }); got != want {
				m.t.Fatalf("got %d calls, want %d", got, want)
			}
		}
		m.cluster.retryAfter = 20 * time.Second
		m.cluster.fail(failure.KubernetesUnavailable)
		m.send(with(cordon, "a run=sleep_30s"))
		expectCalls(15*time.Second, 1)
		m.expectState(status.Transitioning, 0, "not held yet (KubernetesUnavailable): the cluster has trouble")
		expectCalls(20*time.Second, 2)
		m.expectState(status.Transitioning, 0, "Releasing the node. Still trying (KubernetesUnavailable)")
		expectCalls(20*time.Second, 3)
		m.cluster.fail(0)
		m.settle()
		m.expect(0)
	})
}

func TestAHoldWhoseReplyWasLostIsLiftedAfterRetryAfter(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.retryAfter = 20 * time.Second
		m.cluster.fail(failure.KubernetesUnavailable)
		m.send(with(cordon, "a run=sleep_5s"))
		time.Sleep(2 * time.Second)
		m.set(func() { m.cluster.change(settings.HoldCordon, true) }) // the write has landed all the same
		m.send(with(`"deadline":"10m"`, "a run=sleep_5s"))
		time.Sleep(10 * time.Second)
		m.cluster.fail(0)
		m.settle()
		m.expectRan("a", "+cordon", "-cordon")
		m.expect(0)
	})
}

func TestTheLastSuccessIsOnDiskBeforeTheNodeIsReleased(t *testing.T) {
	test(t, func(m *vm) {
		var stood atomic.Bool
		m.cluster.beforeRelease = func() {
			records, err := m.store().Steps()
			stood.Store(err == nil && records["a"].Stands())
		}
		m.cluster.fail(failure.KubernetesUnavailable) // for a hold that is in place, the release itself writes first
		m.send(with(cordon, "a run=sleep_500ms"))
		time.Sleep(300 * time.Millisecond)
		m.cluster.fail(0)
		m.settle()
		if !stood.Load() {
			m.t.Error("the node was released first")
		}
	})
}

func TestANodeThatRegistersAfterAFailureIsStillHeld(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.fail(failure.KubernetesUnavailable)
		m.send(with(cordon+`,"deadline":"2s"`, "a run=exit_1"))
		time.Sleep(5 * time.Second)
		m.pauseAndEnable()
		time.Sleep(5 * time.Second)
		m.expect(failure.CommandFailed, "not held yet")
		m.cluster.fail(0)
		m.settle()
		m.expectRan("a", "+cordon")
		m.expect(failure.CommandFailed, "The node is held.")
	})
}

func TestARefusalEndsTheRequestAtTheNextBoundary(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.fail(failure.KubernetesDenied)
		m.update(with(cordon, "a"))
		m.expect(failure.KubernetesDenied)

		m.cluster.fail(failure.KubernetesUnavailable)
		m.send(with(cordon, "a run=sleep_10s", "never"))
		time.Sleep(time.Second)
		m.cluster.fail(failure.KubernetesDenied)
		m.settle()
		m.expectRan("a")
		m.expect(failure.KubernetesDenied)
	})
}

func TestARefusalEndsTheRequestHoweverLongAnAnswerTakes(t *testing.T) {
	for latency := time.Duration(0); latency < time.Second; latency += 70 * time.Millisecond {
		t.Run(latency.String(), func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.latency = latency
				m.cluster.fail(failure.KubernetesDenied)
				m.send(with(cordon, "never"))
				time.Sleep(10 * time.Second)
				m.expect(failure.KubernetesDenied)
				m.expectRan()
			})
		})
	}
}

func TestAHoldOfEarlierSettingsIsLiftedBySuccessOrRemoval(t *testing.T) {
	for name, c := range map[string]struct {
		end func(*vm)
		ran []string
	}{
		"the key is gone": {func(m *vm) { m.send(steps("b")) }, []string{"b", "-cordon"}},
		"another hold":    {func(m *vm) { m.send(with(`"kubernetes":{"hold":"kubelet"}`, "b")) }, []string{"+kubelet", "b", "-cordon", "-kubelet"}},
		"removal":         {func(m *vm) { m.must(m.app().Remove(m.t.Context())) }, []string{"-cordon"}},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.update(with(cordon, "a run=exit_1"), "+cordon", "a")
				c.end(m)
				m.settle()
				m.expectRan(c.ran...)
			})
		})
	}
}

func TestAWaitOutlastsAnyNumberOfBootsAndLiftsNothingEarly(t *testing.T) {
	test(t, func(m *vm) {
		m.send(with(cordon+`,"reportSuccessAfter":"a","deadline":"5s"`, "a", "w wait={}", "b"))
		for range 7 {
			time.Sleep(2 * time.Second)
			m.expect(0, `as far as step "a"`, "afterboot signal w")
			m.restart(0)
		}
		m.signal(wait.Success, plan.HeardNow)
		m.settle()
		m.expectRan("+cordon", "a", "boot", "boot", "boot", "boot", "boot", "boot", "boot", "b", "-cordon")
		m.signal(wait.Success, plan.HeardLate)
	})
}

func TestAnEarlyAnswerCountsOnceAndForItsOwnSettings(t *testing.T) {
	test(t, func(m *vm) {
		m.send(steps("a run=sleep_3s", "w wait={} when=everyUpdate"))
		m.signal(wait.Success, plan.HeardEarly)
		if _, err := m.app().Signal(m.t.Context(), "a", "", wait.Answer{Result: wait.Success}); !errors.Is(err, lifecycle.ErrNoSuchStep) {
			t.Errorf("a step that does not wait: %v", err)
		}
		m.settle()
		m.expect(0)

		m.send(steps("a revision=2 run=sleep_3s;exit_1", "w wait={} when=everyUpdate"))
		m.signal(wait.Success, plan.HeardEarly)
		m.settle()
		m.send(steps("w wait={} when=everyUpdate"))
		time.Sleep(5 * time.Second)
		m.signal(wait.Failure, plan.HeardNow)
		m.settle()
		m.expect(failure.Rejected)
	})
}

func TestAnEarlyAnswerToAWaitThatWasSkippedIsNotKept(t *testing.T) {
	test(t, func(m *vm) {
		for _, revision := range []string{"1", "2"} {
			m.send(steps("a run=sleep_3s revision="+revision, "w wait={} timeout=5s"))
			m.signal(wait.Success, plan.HeardEarly)
			m.settle()
		}
		m.rerun("w")
		m.settle()
		m.expect(failure.TimedOut)
	})
}

func TestAHoldThatIsLiftedDuringAWaitIsPlacedAgain(t *testing.T) {
	test(t, func(m *vm) {
		m.send(with(cordon, "w wait={}"))
		time.Sleep(time.Second)
		m.set(func() { m.cluster.change(settings.HoldCordon, false) })
		time.Sleep(time.Minute)
		m.expectRan("+cordon", "-cordon", "+cordon")
	})
}

func TestAReleaseThatMissedTheDeadlineStillHappens(t *testing.T) {
	for name, meanwhile := range map[string]func(*vm){"in this boot": func(*vm) {}, "in the next": func(m *vm) { m.restart(0) }} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.send(with(cordon+`,"deadline":"5s"`, "a run=sleep_2s"))
				time.Sleep(time.Second)
				m.cluster.fail(failure.KubernetesUnavailable)
				time.Sleep(10 * time.Second)
				m.expect(failure.KubernetesUnavailable)
				meanwhile(m)
				m.cluster.fail(0)
				m.settle()
				m.expect(0)
				if m.cluster.held[settings.HoldCordon] {
					t.Error("it is still held")
				}
			})
		})
	}
}

func TestAPassingRefusalDoesNotEndAHeldNodesWait(t *testing.T) {
	test(t, func(m *vm) {
		m.send(with(cordon, "w wait={}"))
		time.Sleep(time.Second)
		m.cluster.fail(failure.KubernetesDenied)
		time.Sleep(40 * time.Second)
		m.expectState(status.Transitioning, 0, "held when last seen (KubernetesDenied)")
		m.cluster.fail(0)
		m.signal(wait.Success, plan.HeardNow)
		m.settle()
		m.expect(0)
	})
}

func TestCleanForgetsNeitherAHoldNorARelease(t *testing.T) {
	test(t, func(m *vm) {
		m.update(with(cordon, "a run=exit_1"), "+cordon", "a")
		m.must(m.app().Clean(m.t.Context()))
		m.update(steps("a run=exit_1"), "a")
		m.expect(failure.CommandFailed, "The node is held.")
		m.update(steps("a"), "a", "-cordon")
		m.must(m.app().Clean(m.t.Context()))
		m.update(with(cordon, "a"), "a")
	})
}

func TestADeadlineThatHasPassedDoesNotSplitARelease(t *testing.T) {
	for next, ran := range map[string][]string{
		"":           {"a", "boot", "-kubelet"},
		cordon + ",": {"+cordon", "a", "boot", "-kubelet", "-cordon"},
	} {
		t.Run(next, func(t *testing.T) {
			test(t, func(m *vm) {
				m.update(with(`"kubernetes":{"hold":"kubelet"}`, "a run=exit_1"), "+kubelet", "a")
				m.update(with(next+`"deadline":"10s"`, "a reboot=after"), ran...)
				m.expect(0)
			})
		})
	}
}

func TestANodeCountsAsServingOnceAHoldThatWasPlacedMayHaveBeenLifted(t *testing.T) {
	for name, c := range map[string]struct {
		trouble failure.Code
		boots   int
	}{"placed": {0, 0}, "never placed": {failure.KubernetesUnavailable, 1}} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.fail(c.trouble)
				m.send(with(cordon+`,"deadline":"10s"`, "a run=sleep_2s"))
				time.Sleep(time.Second)
				m.cluster.fail(failure.KubernetesUnavailable) // which is also how a lost reply looks
				time.Sleep(20 * time.Second)
				m.send(with(cordon, "k reboot=after"))
				time.Sleep(time.Minute)
				if boots := get(m, func() int { return m.boots }); boots != c.boots {
					t.Errorf("it rebooted %d times", boots)
				}
			})
		})
	}
}

func TestARunnerThatOnlyLingersGetsNoFurtherReboot(t *testing.T) {
	for name, event := range map[string]func(*vm){"crash": (*vm).crash, "disable": (*vm).pauseAndEnable} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.fail(failure.KubernetesUnavailable)
				m.send(with(cordon+`,"maxReboots":1`, "a reboot=after", "b reboot=after"))
				time.Sleep(time.Minute)
				m.expectRan("a", "boot", "b")
				event(m)
				time.Sleep(time.Minute)
				m.expectRan()
				m.expect(failure.TooManyReboots)
			})
		})
	}
}

func TestGoingBackOnAServingNodeOwesAStepThatWasRefusedNothing(t *testing.T) {
	test(t, func(m *vm) {
		const x = "x run=reboot reboot=itself"
		m.update(with(cordon, x), "+cordon", "x", "boot", "-cordon")
		m.update(with(cordon, x+" revision=2"))
		m.expect(failure.RebootDeferred)
		m.update(with(cordon, x))
		m.expect(0)
	})
}
