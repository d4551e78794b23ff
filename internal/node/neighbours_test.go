package node

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/activity"
	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/azure/vault"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
)

// Three lists hold or drain a new node, and finish or are removed at random moments. Any effect may be the last of its process.
func TestANodeIsReleasedWhenAllItsHoldersAreDoneAndNoSooner(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				n := &sharedNode{t: t, machine: native.Machine(host.Env{"AFTERBOOT_ROOT=" + t.TempDir()}), marks: map[string]bool{}}
				for i := range uint64(3) {
					n.addOwner(rand.New(rand.NewPCG(seed, i)))
				}
				n.each((*owner).start)
				n.each(func(o *owner) {
					if !o.isLate {
						o.end()
					}
				})
				n.checkNothingIsLeftOver()
				n.each((*owner).end)
				n.checkNothingIsLeftOver()
				n.checkReleased()
			})
		})
	}
}

// sharedNode has the marks of the holds, and checks after each effect that every unfinished list has its own.
type sharedNode struct {
	t       *testing.T
	machine host.Machine
	owners  []*owner

	mu    sync.Mutex
	marks map[string]bool
	ready string
}

// owner is one list. It is the Keeper's Node and its Machine too, so that it can die at their effects.
type owner struct {
	host.Machine
	shared *sharedNode
	place  store.Place
	key    *settings.Kubernetes

	drains, isLate, isRemoved bool

	// These are guarded by shared.mu.
	random *rand.Rand
	needs  []string
	isOver bool
}

func markOf(spec settings.Kubernetes) string { return string(spec.Hold) + spec.Taint }

func (n *sharedNode) addOwner(random *rand.Rand) {
	keys := []*settings.Kubernetes{
		nil, {Hold: settings.HoldCordon}, {Hold: settings.HoldCordon}, {Hold: settings.HoldKubelet}, {Hold: settings.HoldKubelet},
		{Hold: settings.HoldCondition}, {Hold: settings.HoldTaint, Taint: "a"}, {Hold: settings.HoldTaint, Taint: "b"},
	}
	o := &owner{
		Machine: n.machine, shared: n, random: random, key: keys[random.IntN(len(keys))],
		place:  store.HomeOn(n.machine).Place(listname.Name(fmt.Sprint("list", len(n.owners)))),
		drains: random.IntN(3) == 0, isLate: random.IntN(3) == 0, isRemoved: random.IntN(4) == 0,
	}
	s, err := store.Create(o.place, "vm")
	n.must(err)
	arrived := lifecycle.Arrived{Request: request.Request{Files: &request.Files{}, Kubernetes: o.key}, Digest: "settings"}
	_, _, err = s.Apply(nil, arrived, lifecycle.TookOver{})
	n.must(err)
	n.owners = append(n.owners, o)
}

func (n *sharedNode) must(err error) {
	if err != nil {
		n.t.Error(err)
	}
}

func (n *sharedNode) locked(fn func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	fn()
}

func (n *sharedNode) each(act func(*owner)) {
	var all sync.WaitGroup
	for _, o := range n.owners {
		all.Go(func() { act(o) })
	}
	all.Wait()
}

func (n *sharedNode) checkNothingIsLiftedEarly() {
	for _, o := range n.owners {
		for _, mark := range o.needs {
			if !n.marks[mark] && mark != string(settings.HoldCondition) {
				n.t.Errorf("%s has lost its %s", o.place.Name, mark)
			}
		}
		if o.key != nil && o.needs != nil && n.ready != "False" && o.key.Hold != settings.HoldKubelet {
			n.t.Errorf("AfterbootReady is %q while %s holds the node", n.ready, o.place.Name)
		}
	}
}

func (n *sharedNode) checkNothingIsLeftOver() {
	needed := map[string]bool{string(settings.HoldCondition): true}
	for _, o := range n.owners {
		for _, mark := range o.needs {
			needed[mark] = true
		}
	}
	for mark, isThere := range n.marks {
		if isThere && !needed[mark] {
			n.t.Errorf("no list needs the %s", mark)
		}
	}
}

func (n *sharedNode) checkReleased() {
	var hasHolder bool
	for _, o := range n.owners {
		hasHolder = hasHolder || (o.key != nil && !o.isRemoved)
	}
	if n.ready == "False" || (hasHolder && n.ready != "True") {
		n.t.Errorf("AfterbootReady is %q in the end", n.ready)
	}
	newcomer := n.owners[0].config(nil)
	newcomer.Place = store.HomeOn(n.machine).Place("newcomer")
	hold, err := Peek(n.t.Context(), newcomer)
	if n.must(err); hasHolder && !hold.Serving {
		n.t.Error("a later list finds the node new")
	}
}

func (o *owner) config(s *store.Store) Config {
	secrets := vault.New(vault.Config{Settings: &settings.Settings{}, Metadata: &identity.Service{}}) // no key names a secret
	return Config{
		Place: o.place, Store: s, Wanted: o.key, Request: 1, Access: Access{Machine: o, Secrets: secrets, VM: "vm"},
		Cluster: func(c kube.Config) Node { return ownersNode{owner: o, spec: c.Settings} },
	}
}

// untilItLives runs a process again and again, until one does not die.
func (o *owner) untilItLives(process func(*Keeper)) {
	for hasLived := false; !hasLived; {
		s, err := store.Open(o.place, "vm")
		o.shared.must(err)
		k, err := Open(o.config(s))
		o.shared.must(err)
		var running sync.WaitGroup
		running.Go(func() {
			process(k)
			hasLived = true
		})
		running.Wait()
		k.Stop()
		o.pause()
	}
}

func (o *owner) start() {
	o.untilItLives(func(k *Keeper) {
		o.shared.must(k.Start(context.Background(), func(activity.Update) {}))
		if o.drains {
			o.shared.must(k.Drain(context.Background(), func(activity.Update) {}))
		}
	})
	o.shared.locked(func() {
		if o.key != nil {
			o.needs = append(o.needs, markOf(*o.key))
		}
		if o.drains {
			o.needs = append(o.needs, string(settings.HoldCordon))
		}
		o.shared.checkNothingIsLiftedEarly()
	})
}

func (o *owner) end() {
	if o.isOver {
		return
	}
	o.pause()
	o.shared.locked(func() {
		o.needs = nil
		o.isOver = true
	})
	o.untilItLives(func(k *Keeper) {
		if o.isRemoved {
			o.shared.must(k.Remove())
			return
		}
		o.shared.must(k.Start(context.Background(), func(activity.Update) {}))
		o.shared.must(k.Release(context.Background()))
	})
	if o.isRemoved {
		_, err := store.Drop(o.Machine, o.place)
		o.shared.must(err)
	}
}

func (o *owner) roll(sides int) (n int) {
	o.shared.locked(func() { n = o.random.IntN(sides) })
	return n
}

func (o *owner) pause() { time.Sleep(time.Duration(o.roll(30)) * time.Millisecond) }

// effect takes a while, and the process may die on either side of it.
func (o *owner) effect(change func(*sharedNode)) {
	mayDie := func() {
		o.pause()
		if o.roll(10) == 0 {
			runtime.Goexit()
		}
	}
	mayDie()
	o.shared.locked(func() {
		change(o.shared)
		o.shared.checkNothingIsLiftedEarly()
	})
	mayDie()
}

func (o *owner) mark(mark string, isThere bool) {
	o.effect(func(n *sharedNode) { n.marks[mark] = isThere })
}

func (o *owner) HoldKubelet() (bool, error) {
	o.mark(string(settings.HoldKubelet), true)
	return false, nil
}

func (o *owner) ReleaseKubelet() (bool, error) {
	o.mark(string(settings.HoldKubelet), false)
	return true, nil
}

func (o *owner) KubeletHeld() (isHeld bool) {
	o.shared.locked(func() { isHeld = o.shared.marks[string(settings.HoldKubelet)] })
	return isHeld
}

// ownersNode has just joined, and has no pods.
type ownersNode struct {
	Node  // for what the test does not call
	owner *owner
	spec  settings.Kubernetes
}

func (ownersNode) HasKubelet() bool                              { return true }
func (ownersNode) Look(context.Context) (kube.Sight, error)      { return kube.Sight{Ready: true}, nil }
func (ownersNode) Pods(context.Context) ([]kube.Pod, error)      { return nil, nil }
func (ownersNode) Intruders(context.Context) ([]kube.Pod, error) { return nil, nil }
func (ownersNode) Tell(context.Context, kube.Progress) error     { return nil }

func (n ownersNode) mark(isThere bool) {
	if n.spec.Hold != settings.HoldKubelet {
		n.owner.mark(markOf(n.spec), isThere)
	}
}

func (n ownersNode) showReady(status string) error {
	n.owner.effect(func(shared *sharedNode) { shared.ready = status })
	return nil
}

func (n ownersNode) ShowServing(context.Context) error { return n.showReady("True") }

func (n ownersNode) Hold(context.Context) (string, error) {
	n.mark(true)
	return "", n.showReady("False")
}

func (n ownersNode) Cordon(context.Context) (string, error) {
	n.mark(true)
	return "", nil
}

func (n ownersNode) Uncordon(context.Context) error {
	n.mark(false)
	return nil
}

func (n ownersNode) lift(shared kube.Shared, ready string) error {
	if !shared.Hold {
		n.mark(false)
	}
	if shared.NotReady {
		return nil
	}
	return n.showReady(ready)
}

func (n ownersNode) Release(_ context.Context, shared kube.Shared) error {
	return n.lift(shared, "True")
}

func (n ownersNode) Remove(_ context.Context, shared kube.Shared) error {
	if shared.Ready {
		return n.lift(shared, "True")
	}
	return n.lift(shared, "")
}
