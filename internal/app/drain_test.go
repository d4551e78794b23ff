package app_test

import (
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

// This file has what a drain does with each kind of pod and of trouble.

const mayReboot = `"reboots":"allow"`

func TestNoNodeIsDrainedOrRebootedUnderAPodWithNoController(t *testing.T) {
	for name, arrive := range map[string]func(*cluster, ...pod){"serving": (*cluster).serve, "new": (*cluster).add} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.hasKubeconfig = true
				arrive(&m.cluster, pod{name: "web"}, pod{name: "debug", bare: true})
				m.send(with(mayReboot, "a reboot=after"))
				time.Sleep(16 * time.Minute)
				m.expectState(status.Transitioning, 0, "DrainBlocked", "default/debug has no controller")
				m.expectRan()
				m.cluster.remove("debug")
				m.settle()
				m.expectRan("+cordon", "evict web", "a", "boot", "-cordon")
			})
		})
	}
}

func TestAPodThatComesStraightBackIsEvictedOnceForEachDrainAndNamed(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve(pod{name: "dns", tolerant: true, grace: 10 * time.Second})
		m.update(`{"steps":[{"name":"a","run":"true","drain":true}]}`, "+cordon", "evict dns", "a", "-cordon")
		m.expect(0, "came straight back", "default/dns")
	})
}

func TestAPodThatAnEvictionHasNotFoundIsAskedAgain(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve(pod{name: "web", isUnknown: true})
		m.send(`{"steps":[{"name":"a","run":"true","drain":true}]}`)
		time.Sleep(time.Minute)
		m.expectRan("+cordon", "evict web", "a", "-cordon")
	})
}

func TestAPodThatComesDuringAStepIsEvictedBeforeTheReboot(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve()
		m.send(with(mayReboot, "a run=sleep_10s reboot=after"))
		time.Sleep(5 * time.Second)
		m.cluster.add(pod{name: "late"})
		m.settle()
		m.expectRan("+cordon", "a", "evict late", "boot", "-cordon")
	})
}

func TestABudgetCostsANewNodesRebootTwoMinutes(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.hasKubeconfig = true
		m.cluster.add(pod{name: "dns", budget: "quorum"})
		m.send(steps("a reboot=after"))
		time.Sleep(115 * time.Second)
		m.expectState(status.Transitioning, 0, "quorum")
		m.expectRan("+cordon")
		time.Sleep(15*time.Second + bootTime)
		m.expectRan("a", "boot", "-cordon")
		m.expect(0, "without a full drain", "quorum")
	})
}

func TestANodeThatIsTakenForNewInAnOutageIsNotRebootedUnderItsPods(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.hasKubeconfig = true
		m.cluster.add(pod{name: "web"})
		m.cluster.fail(failure.KubernetesUnavailable)
		m.send(steps("a reboot=after"))
		time.Sleep(time.Hour)
		m.expectState(status.Transitioning, 0, "DrainBlocked", "the cluster has trouble")
		m.expectRan()
		m.cluster.fail(0)
		m.settle()
		m.expectRan("+cordon", "evict web", "a", "boot", "-cordon")
	})
}

func TestANewNodeThatWasEmptyForEarlierSettingsMayHavePodsByNow(t *testing.T) {
	test(t, func(m *vm) {
		m.update(with(cordon, "a run=exit_1"), "+cordon", "a")
		m.cluster.add(pod{name: "debug", bare: true})
		m.cluster.fail(failure.KubernetesUnavailable)
		m.send(with(cordon, "a reboot=after"))
		time.Sleep(time.Hour)
		m.expectRan()
	})
}

func TestANewNodeThatWasDrainedRebootsThoughItsStepHasStoppedTheAPIServer(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.hasKubeconfig = true
		m.cluster.hasDaemons = true
		m.send(steps("a run=sleep_10s reboot=after"))
		time.Sleep(5 * time.Second)
		m.cluster.fail(failure.KubernetesUnavailable)
		time.Sleep(time.Minute)
		m.expectRan("+cordon", "a", "boot")
	})
}

func TestAPodThatOutlastedTheHoldGetsNoSecondWaitAtTheDrain(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.add(pod{name: "dns", budget: "quorum"}, pod{name: "agent", tolerant: true, grace: 30 * time.Second})
		m.send(with(cordon, "a reboot=after"))
		time.Sleep(140 * time.Second)
		m.expectRan("+cordon", "evict agent") // which tolerates the hold, and so has not had its time
		time.Sleep(time.Minute + bootTime)
		m.expectRan("a", "evict agent", "boot", "-cordon")
		m.expect(0, "without a full drain", "quorum")
	})
}

func TestABlockedDrainTakesBackOnlyItsOwnCordon(t *testing.T) {
	for keys, ran := range map[string][]string{
		cordon: {"+cordon", "-cordon"}, `"kubernetes":{"holdOnUpdate":true}`: {"+cordon"},
	} {
		t.Run(keys, func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.serve(pod{name: "db", budget: "quorum"})
				m.send(with(keys+","+mayReboot, "a reboot=after"))
				time.Sleep(11 * time.Minute)
				m.expectRan(ran...)
			})
		})
	}
}

func TestACordonThatCannotBeTakenBackIsTakenBackWhenTheClusterReturns(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve(pod{name: "web", grace: time.Hour})
		m.send(with(mayReboot, "a reboot=after"))
		time.Sleep(time.Minute)
		m.cluster.fail(failure.KubernetesUnavailable)
		time.Sleep(10 * time.Minute)
		m.expectRan("+cordon", "evict web")
		m.cluster.fail(0)
		time.Sleep(5 * time.Second)
		m.expectRan("-cordon")
	})
}

func TestNewerSettingsEndADrainAndItsCordon(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve(pod{name: "db", budget: "quorum"})
		m.send(with(mayReboot, "a reboot=after"))
		time.Sleep(time.Minute)
		m.update(steps("b run=exit_1"), "+cordon", "-cordon", "b")
	})
}

func TestADenialEndsADrain(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve()
		m.update(steps("a"), "a")
		m.cluster.fail(failure.KubernetesDenied)
		m.update(with(mayReboot, "b reboot=after"))
		m.expect(failure.KubernetesDenied)
	})
}

func TestADrainsCordonOutlastsAFailureUntilRemoval(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve()
		m.update(with(mayReboot, "a reboot=after", "b run=exit_1"), "+cordon", "a", "boot", "b")
		m.boot()
		m.expect(failure.CommandFailed, "The node is held.")
		m.must(m.app().Remove(m.t.Context()))
		m.expectRan("-cordon")
	})
}

func TestADrainedNodeIsReleasedOnlyWithAWorkingKubelet(t *testing.T) {
	for phrase, breakIt := range map[string]func(*cluster){
		"gives no reason":           func(c *cluster) { c.notReady = true },
		"not reported since":        func(c *cluster) { c.boot = "boot-0" },
		"has not renewed its Lease": func(c *cluster) { c.silent = true },
	} {
		t.Run(phrase, func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.serve()
				breakIt(&m.cluster)
				m.update(with(mayReboot, "a reboot=after"), "+cordon", "a", "boot")
				m.expect(failure.NodeNotReady, phrase)
				m.must(m.app().Clean(m.t.Context())) // which a runner that stayed up would refuse

				m.set(func() {
					m.cluster.notReady = false
					m.cluster.boot = "boot-1"
					m.cluster.silent = false
				})
				m.update(steps("b"), "b", "-cordon")
			})
		})
	}
}

func TestANodeThatIsFoundServingBeforeItsFirstStepIsDrainedAtOnce(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve(pod{name: "web"})
		m.cluster.fail(failure.KubernetesDenied) // until a role binding has caught up
		m.send(with(cordon+","+mayReboot, "a reboot=after"))
		time.Sleep(1500 * time.Millisecond)
		m.cluster.fail(0)
		time.Sleep(20*time.Second + bootTime)
		m.expectRan("+cordon", "evict web", "a", "boot", "-cordon")
	})
}

func TestAMachineThatIsNoNodeAsksNoCluster(t *testing.T) {
	test(t, func(m *vm) {
		m.update(steps("a reboot=after"), "a", "boot")
		m.update(steps("b reboot=after"), "b", "boot")
		if calls := get(m, func() int { return m.cluster.calls }); calls != 0 {
			t.Errorf("it made %d calls", calls)
		}
	})
}
