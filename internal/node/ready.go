package node

import (
	"cmp"
	"context"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/retry"
)

// readyPatience is how long a kubelet may take to come back.
const readyPatience = 10 * time.Minute

// NoteReady comes before a change to a serving node. If the Node is Ready now, Release waits until it is so again.
func (k *Keeper) NoteReady() error {
	if !k.readState().IsNode || k.readRecord().MustBeReady {
		return nil
	}
	var isReady bool
	_ = k.lockAndTry(k.asKubelet(), func(ctx context.Context, n Node) error { // of a Node that cannot be seen, nothing is expected
		sight, err := n.Look(ctx)
		isReady = err == nil && sight.Ready
		return err
	})
	return k.editRecord(func(r *record) { r.MustBeReady = isReady })
}

// awaitReady holds success back until the kubelet works, so that a change which breaks the kubelet fails.
// An API server that is away says nothing of the kubelet, and is waited for until ctx ends.
func (k *Keeper) awaitReady(ctx context.Context) error {
	if !k.readRecord().MustBeReady {
		return nil
	}
	if isHandedOver, err := k.letKubeletWork(); isHandedOver || err != nil {
		return err
	}
	boot, err := k.Machine.BootID()
	if err != nil {
		return err
	}
	check := readiness{boot: boot}
	var refusals, unready streak
	for {
		err := k.lockAndTry(k.asKubelet(), check.run)
		if err == nil {
			return nil
		}
		isUnready := failure.Has(err, failure.NodeNotReady)
		isFinal := unready.measure(isUnready) >= readyPatience
		isRefused := refusals.measure(refuses(err)) >= refusalGrace
		k.editState(func(s *state) {
			s.Obstacle = failure.From(err)
			s.Lifting = !isUnready // a release that the cluster holds up goes on after the deadline, and a broken kubelet is a failure
		})
		if isFinal || isRefused {
			return err
		}
		if err := retry.Sleep(ctx, retryEvery); err != nil {
			return err
		}
	}
}

// letKubeletWork ends this list's hold on the kubelet. If another list holds it too, the wait for a Ready Node falls to that one.
func (k *Keeper) letKubeletWork() (isHandedOver bool, err error) {
	err = k.withNeighbours(func(others neighbours) error {
		for _, n := range others {
			if n.holdsKubelet() {
				n.bequeath(func(r *record) { r.MustBeReady = true })
				isHandedOver = true
			}
		}
		if !k.readRecord().holdsKubelet() {
			return nil
		}
		return k.letKubeletGo(others)
	})
	return isHandedOver, err
}

// readiness tells whether the kubelet is at work.
type readiness struct {
	boot string
	// firstBeat is the kubelet's heartbeat when the steps were over, or nil before the first answer.
	firstBeat *string
}

func (r *readiness) run(ctx context.Context, n Node) error {
	sight, err := n.Look(ctx)
	if kube.IsAbsent(err) {
		return notReady(err.Error())
	} else if err != nil {
		return err
	}
	beat, err := n.Heartbeat(ctx)
	if err != nil {
		return err
	}
	if r.firstBeat == nil {
		r.firstBeat = &beat
	}
	switch {
	case sight.Boot != "" && sight.Boot != r.boot:
		return notReady("the kubelet has not reported since the reboot")
	case !sight.Ready:
		return notReady(cmp.Or(sight.NotReady, "the kubelet gives no reason"))
	case beat != "" && beat == *r.firstBeat: // a Node stays Ready for most of a minute after its kubelet has died
		return notReady("the kubelet has not renewed its Lease since the last step")
	}
	return nil
}

func notReady(why string) error {
	return failure.New(failure.NodeNotReady, "Find out what the steps did to the kubelet or the container runtime. Then deploy again.",
		"the node is not Ready after the steps: %s", failure.Quote(why))
}
