package app_test

import (
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
	"github.com/afterboot/afterboot/status"
)

// This file has how a node is told to be new or serving, and what becomes of a new node's pods.

// briefly adds a deadline that soon ends the wait for a deferred reboot.
func briefly(keys string) string { return strings.TrimPrefix(keys+`,"deadline":"30s"`, ",") }

func (c *cluster) expectReady(want string) {
	c.vm.t.Helper()
	if got := get(c.vm, func() string { return c.ready }); got != want {
		c.vm.t.Fatalf("AfterbootReady is %q, want %q", got, want)
	}
}

func TestFirstSettingsLeaveAServingNodeAlone(t *testing.T) {
	for keys, ready := range map[string]string{"": "", cordon: "True", `"kubernetes":{"hold":"kubelet"}`: "True"} {
		t.Run(keys, func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.serve(pod{name: "web"})
				m.update(with(briefly(keys), "a reboot=after"), "a")
				m.expect(failure.RebootDeferred)
				m.cluster.expectReady("")
				m.boot()
				m.expect(0)
				m.cluster.expectReady(ready)
			})
		})
	}
}

func TestAReadinessRuleLetsGoOfAServingNodeBeforeTheSteps(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve()
		m.update(with(`"kubernetes":{"hold":"condition"}`, "a run=exit_1"), "a")
		m.cluster.expectReady("True")
	})
}

func TestANodeThatWasFoundServingStaysSoThroughCleanAndAnOutage(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.serve()
		m.update(with(cordon, "a run=exit_1"), "a")
		m.must(m.app().Clean(m.t.Context()))
		m.cluster.fail(failure.KubernetesUnavailable)
		m.send(with(cordon, "a"))
		time.Sleep(time.Second)
		m.expect(0)
		m.cluster.fail(0)
		m.settle()
		m.expectRan("a")
		m.cluster.expectReady("True")
		m.cluster.expectHealth("True Succeeded")
	})
}

func TestAnOldVMCountsAsServingUntilItsClusterSaysOtherwise(t *testing.T) {
	test(t, func(m *vm) {
		m.provisioned = time.Now().Add(-2 * time.Hour)
		m.cluster.fail(failure.KubernetesUnavailable)
		m.send(with(cordon, "a run=sleep_10s"))
		time.Sleep(5 * time.Second)
		m.expectState(status.Transitioning, 0, "taken for a serving one")
		m.cluster.fail(0)
		m.settle()
		m.expectRan("a", "+cordon", "-cordon")
	})
}

func TestANodeThatWasTakenForNewInAnOutageIsNeitherCordonedNorRebooted(t *testing.T) {
	for keys, ran := range map[string][]string{
		"": {"a", "b"}, cordon: {"a", "b"}, `"kubernetes":{"hold":"kubelet"}`: {"+kubelet", "a", "-kubelet", "b"},
	} {
		t.Run(keys, func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.serve(pod{name: "web"})
				m.cluster.fail(failure.KubernetesUnavailable)
				m.send(with(briefly(keys), "a run=sleep_10s", "b reboot=after"))
				time.Sleep(5 * time.Second)
				m.cluster.fail(0)
				m.settle()
				m.expectRan(ran...)
				m.expect(failure.RebootDeferred)
			})
		})
	}
}

func TestANodeStaysNewWhileItIsHeldAndNoLonger(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.joined = time.Now()
		m.cluster.add(pod{name: "dns", tolerant: true})
		m.update(with(cordon, "a run=exit_1"), "+cordon", "a")
		m.cluster.remove("dns")
		m.update(with(cordon, "a reboot=after", "b run=exit_1"), "a", "boot", "b")

		m.set(func() { m.cluster.change(settings.HoldCordon, false) })
		m.cluster.add(pod{name: "web"})
		m.settle()
		m.update(with(briefly(cordon), "c reboot=after"), "-cordon", "c")
		m.expect(failure.RebootDeferred)
	})
}

func TestANodeWithoutAHoldStaysNewForItsProvisioning(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.joined = time.Now()
		m.cluster.hasKubeconfig = true
		m.send(steps("a run=exit_1"))
		time.Sleep(time.Hour)
		m.update(steps("a reboot=after"), "a", "+cordon", "a", "boot", "-cordon")
		m.expect(0)
	})
}

func TestPodsThatBeatTheHoldAreGoneBeforeTheFirstStep(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.add(pod{name: "web", grace: 30 * time.Second}, pod{name: "dns", tolerant: true}, pod{name: "debug", bare: true})
		m.send(with(cordon, "a"))
		time.Sleep(29 * time.Second)
		m.expectState(status.Transitioning, 0, "default/web has not ended yet")
		m.expectRan("+cordon", "evict web")
		time.Sleep(5 * time.Second)
		m.expectRan("a", "-cordon")
		m.expect(0, "default/debug has no controller")
	})
}

func TestABudgetHoldsANewNodeUpForTwoMinutesOnce(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.add(pod{name: "dns", budget: "quorum"})
		m.send(with(cordon, "a run=exit_1"))
		time.Sleep(115 * time.Second)
		m.expectRan("+cordon")
		time.Sleep(10 * time.Second)
		m.expectRan("a")
		m.send(with(cordon, "a"))
		time.Sleep(time.Second)
		m.expectRan("a", "-cordon")
		m.expect(0, "default/dns may not be evicted", "quorum")
	})
}

func TestPodsAreEvictedWhenTheHoldComesLate(t *testing.T) {
	test(t, func(m *vm) {
		m.cluster.unregistered = true
		m.send(with(cordon, "a run=exit_1"))
		time.Sleep(time.Minute)
		m.expectRan("a")
		m.cluster.add(pod{name: "web"})
		m.set(func() { m.cluster.unregistered = false })
		time.Sleep(5 * time.Second)
		m.expectRan("+cordon", "evict web")
		m.cluster.expectHealth("False CommandFailed")
	})
}

func TestANodeThatRegistersSoonAfterItsKubeletIsReleasedGetsBothConditions(t *testing.T) {
	for after, want := range map[time.Duration]struct{ ready, health string }{30 * time.Second: {"True", "True Succeeded"}, 2 * time.Minute: {}} {
		t.Run(after.String(), func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.hasKubeconfig = true
				m.cluster.unregistered = true
				m.send(with(`"kubernetes":{"hold":"kubelet"}`, "a"))
				time.Sleep(after)
				m.expect(0)
				m.set(func() { m.cluster.unregistered = false })
				m.settle()
				m.cluster.expectHealth(want.health)
				m.cluster.expectReady(want.ready)
			})
		})
	}
}

func TestAHoldInDoubtIsLiftedAfterAShortOutageAndNamedAfterALongOne(t *testing.T) {
	for outage, c := range map[time.Duration]struct {
		ran     []string
		warning string
	}{
		30 * time.Second: {[]string{"a", "+cordon", "b", "-cordon"}, ""},
		2 * time.Minute:  {[]string{"a", "+cordon", "b"}, "may have been placed"},
	} {
		t.Run(outage.String(), func(t *testing.T) {
			test(t, func(m *vm) {
				m.cluster.fail(failure.KubernetesUnavailable)
				m.send(with(cordon, "a run=exit_1"))
				time.Sleep(2 * time.Second)
				m.set(func() { m.cluster.change(settings.HoldCordon, true) }) // the write has landed all the same
				m.send(steps("b"))
				time.Sleep(outage)
				m.cluster.fail(0)
				m.settle()
				m.expectRan(c.ran...)
				m.expect(0, c.warning)
			})
		})
	}
}
