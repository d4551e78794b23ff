package app_test

import (
	"context"
	"fmt"
	"slices"
	"testing/synctest"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/node"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

// cluster acts out this machine's Node. What the calls do to a real API server is tested in integration-test/node.
//
// Among the steps that ran, it notes each change of a hold as "+cordon" and "-cordon", and each eviction as "evict NAME".
// A drain's cordon is "+cordon" too. As it starts, the Node has just joined and has no pods, and without a
// kubernetes key the machine is no node. A test scripts it like this:
//
//	m.cluster.serve(pod{name: "web"})                // it joined a day ago, with this pod and a kubeconfig
//	m.cluster.add(pod{name: "db", budget: "quorum"}) // a pod lands; see pod for the other kinds
//	m.cluster.remove("db")                           // someone deletes it
//	m.cluster.fail(failure.KubernetesUnavailable)    // until fail(0)
//	m.set(func() { m.cluster.notReady = true })      // likewise any other field
//	m.cluster.expectHealth("True Succeeded")         // AfterbootHealthy's status and reason
type cluster struct {
	vm      *vm
	trouble failure.Code
	latency time.Duration
	// retryAfter, if it is set, comes with the trouble.
	retryAfter time.Duration
	calls      int
	// beforeRelease, if it is set, is called as a release reaches the cluster.
	beforeRelease func()

	hasKubeconfig bool
	// way is the kubeconfig and the name that lead to the Node, if the defaults do not.
	way          settings.Kubernetes
	unregistered bool
	// joined is zero for a Node that has always just joined.
	joined   time.Time
	notReady bool
	// boot is the Node's boot id, if it has one. A silent kubelet's Lease is not renewed; without that there is no Lease.
	boot   string
	silent bool
	pods   []pod
	// hasDaemons says that a DaemonSet's pods run too.
	hasDaemons bool

	held map[settings.Hold]bool
	// ready is the status of AfterbootReady, and health is AfterbootHealthy. Each is empty until it is set.
	ready  string
	health kube.Health
	// events has their messages.
	events []string
}

// pod has a controller of its own, and ends as soon as it is evicted, unless a field says otherwise.
type pod struct {
	name string
	bare bool
	// budget names one that refuses every eviction.
	budget string
	// grace is how long it takes to end.
	grace time.Duration
	// tolerant says that it tolerates the hold, and is replaced on this same node.
	tolerant bool
	// isUnknown says that its first eviction is answered with "not found".
	isUnknown bool

	generation    int
	started, ends time.Time
}

func (p pod) uid() string { return fmt.Sprint(p.name, "-", p.generation) }

func (c *cluster) connect(config kube.Config) node.Node { return fakeNode{c, config.Settings} }

func (c *cluster) fail(code failure.Code) { c.vm.set(func() { c.trouble = code }) }

func (c *cluster) serve(pods ...pod) {
	c.vm.set(func() {
		c.hasKubeconfig = true
		c.joined = time.Now().Add(-24 * time.Hour)
		for _, p := range pods {
			p.started = c.joined
			c.pods = append(c.pods, p)
		}
	})
}

func (c *cluster) add(pods ...pod) {
	c.vm.set(func() {
		for _, p := range pods {
			p.started = time.Now()
			c.pods = append(c.pods, p)
		}
	})
}

func (c *cluster) remove(name string) {
	c.vm.set(func() { c.pods = slices.DeleteFunc(c.pods, func(p pod) bool { return p.name == name }) })
}

func (c *cluster) expectHealth(want string) {
	c.vm.t.Helper()
	synctest.Wait()
	var got string
	if health := get(c.vm, func() kube.Health { return c.health }); health != (kube.Health{}) {
		got = map[bool]string{true: "True ", false: "False "}[health.Healthy] + health.Reason
	}
	if got != want {
		c.vm.t.Fatalf("AfterbootHealthy is %q, want %q", got, want)
	}
}

func (c *cluster) change(kind settings.Hold, held bool) {
	if c.held == nil {
		c.held = map[settings.Hold]bool{}
	}
	if c.held[kind] != held {
		c.held[kind] = held
		c.vm.ran = append(c.vm.ran, map[bool]string{true: "+", false: "-"}[held]+string(kind))
	}
}

type fakeNode struct {
	*cluster
	spec settings.Kubernetes
}

// kind is the hold's name in held. That of a taint other than the default is its key.
func (n fakeNode) kind() settings.Hold {
	if n.spec.Taint != "" && n.spec.Taint != settings.DefaultTaint {
		return settings.Hold(n.spec.Taint)
	}
	return n.spec.Hold
}

// call has its effect unless the cluster has trouble, or no such Node.
func (n fakeNode) call(effect func()) error {
	time.Sleep(n.latency)
	return get(n.vm, func() error {
		n.calls++
		if n.trouble != 0 {
			why := failure.New(n.trouble, "Mend it.", "the cluster has trouble")
			if n.retryAfter > 0 {
				return &retry.Obstacle{Failure: why, Wait: n.retryAfter}
			}
			return why
		}
		if n.unregistered || n.spec.NodeName != n.way.NodeName {
			return kube.Absent{Unregistered: true, Err: failure.New(failure.KubernetesUnavailable, "Wait.", "the Node is not registered yet")}
		}
		effect()
		return nil
	})
}

func (n fakeNode) Hold(context.Context) (string, error) {
	return "", n.call(func() {
		n.ready = "False"
		if n.kind() != settings.HoldKubelet {
			n.change(n.kind(), true)
		}
	})
}

func (n fakeNode) lift(shared kube.Shared, ready string) {
	if !shared.Hold && n.kind() != settings.HoldKubelet {
		n.change(n.kind(), false)
	}
	if !shared.NotReady {
		n.ready = ready
		n.change(settings.HoldCondition, false)
	}
}

func (n fakeNode) Release(_ context.Context, shared kube.Shared) error {
	if n.beforeRelease != nil {
		n.beforeRelease()
	}
	return n.call(func() { n.lift(shared, "True") })
}

func (n fakeNode) Remove(_ context.Context, shared kube.Shared) error {
	err := n.call(func() {
		n.lift(shared, map[bool]string{true: "True"}[shared.Ready])
		if !shared.Health {
			n.health = kube.Health{}
		}
	})
	if kube.IsAbsent(err) {
		return nil
	}
	return err
}

func (n fakeNode) Cordon(context.Context) (string, error) {
	return "", n.call(func() { n.change(settings.HoldCordon, true) })
}

func (n fakeNode) Uncordon(context.Context) error {
	return n.call(func() { n.change(settings.HoldCordon, false) })
}

func (n fakeNode) HasKubelet() bool {
	return get(n.vm, func() bool { return n.hasKubeconfig && n.spec.Kubeconfig == n.way.Kubeconfig })
}

func (n fakeNode) Look(context.Context) (sight kube.Sight, err error) {
	err = n.call(func() {
		sight = kube.Sight{Cordoned: n.held[settings.HoldCordon], Ready: !n.notReady, Boot: n.boot}
		sight.Tainted = n.held[settings.HoldTaint] || (n.spec.Hold == settings.HoldTaint && n.held[n.kind()])
		sight.Marked = sight.Cordoned || sight.Tainted || n.held[settings.HoldCondition]
		if !n.joined.IsZero() {
			sight.Age = time.Since(n.joined)
		}
	})
	return sight, err
}

func (n fakeNode) Heartbeat(context.Context) (beat string, err error) {
	err = n.call(func() {
		if n.silent {
			beat = "long ago"
		}
	})
	return beat, err
}

func (n fakeNode) Pods(context.Context) ([]kube.Pod, error)      { return n.list(true) }
func (n fakeNode) Intruders(context.Context) ([]kube.Pod, error) { return n.list(false) }

func (n fakeNode) list(withTolerant bool) (pods []kube.Pod, err error) {
	err = n.call(func() {
		n.pods = slices.DeleteFunc(n.pods, func(p pod) bool { return !p.ends.IsZero() && !time.Now().Before(p.ends) })
		for _, p := range n.pods {
			listed := kube.Pod{Namespace: "default", Name: p.name, UID: p.uid(), Leaving: !p.ends.IsZero(), Age: time.Since(p.started)}
			if !p.bare {
				listed.Controller = p.name
			}
			if withTolerant || !p.tolerant {
				pods = append(pods, listed)
			}
		}
	})
	return pods, err
}

func (n fakeNode) Evict(_ context.Context, pods []kube.Pod) (answers []kube.Eviction, err error) {
	err = n.call(func() {
		for _, asked := range pods {
			answers = append(answers, kube.Eviction{Pod: asked, Objection: n.evict(asked.UID)})
		}
	})
	return answers, err
}

func (c *cluster) evict(uid string) (objection failure.Quote) {
	i := slices.IndexFunc(c.pods, func(p pod) bool { return p.uid() == uid })
	if i < 0 || !c.pods[i].ends.IsZero() {
		return ""
	}
	p := c.pods[i]
	if p.isUnknown {
		c.pods[i].isUnknown = false
		return ""
	}
	if p.budget != "" {
		return failure.Quote("The disruption budget " + p.budget + " needs 1 healthy pods and has 1 currently")
	}
	c.vm.ran = append(c.vm.ran, "evict "+p.name)
	c.pods[i].ends = time.Now().Add(p.grace)
	if p.tolerant {
		p.generation++
		p.started = time.Now()
		c.pods = append(c.pods, p)
	}
	return ""
}

func (n fakeNode) WithdrawHealth(ctx context.Context) error { return n.ShowHealth(ctx, kube.Health{}) }

func (n fakeNode) Tell(_ context.Context, p kube.Progress) error {
	n.vm.set(func() { n.events = append(n.events, p.Message) })
	return nil
}

func (n fakeNode) ShowServing(context.Context) error { return n.call(func() { n.ready = "True" }) }

func (n fakeNode) ShowHealth(_ context.Context, health kube.Health) error {
	return n.call(func() { n.health = health })
}
