package node

import (
	"context"
	"time"

	"github.com/afterboot/afterboot/internal/activity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

// renewEvery is how soon a hold is placed again that someone has lifted, or that went with its Node.
const renewEvery = 30 * time.Second

// ownHold is the hold that this pass places and renews.
type ownHold struct {
	// spec is nil while there is none.
	spec *settings.Kubernetes
	// isForUpdate says that it is meant for a serving node too.
	isForUpdate bool
	// isPending says that the API server has not taken it at the latest try, which was at triedAt.
	isPending bool
	triedAt   time.Time
	refusals  streak
}

func (h ownHold) exists() bool       { return h.spec != nil }
func (h ownHold) holdsKubelet() bool { return h.exists() && h.spec.Hold == settings.HoldKubelet }

// startFindings is what Start made of the machine.
type startFindings struct {
	// wasNew says that the pass is planned for a new node.
	wasNew bool
	// noNodeAt is when it found a machine that was no node, or zero.
	noNodeAt time.Time
}

// Start judges the node. If it is new and the request has a kubernetes key, Start holds it and evicts the pods that came first.
// If that is not possible yet, it returns all the same and goes on trying until Stop. A refusal is an error.
func (k *Keeper) Start(ctx context.Context, progress func(activity.Update)) error {
	if err := k.begin(ctx); err != nil {
		return err
	}
	defer k.startWorker()
	if err := k.releaseUnwantedKubelet(); err != nil {
		return err
	}
	return k.awaitIntruders(ctx, progress)
}

func (k *Keeper) begin(ctx context.Context) error {
	defer k.lockCalls()()
	defer func() { k.start.wasNew = !k.Hold().Serving }() // last, since placing the hold may judge again
	if err := k.borrowWay(); err != nil {
		return err
	}
	if !k.findNode() {
		k.start.noNodeAt = time.Now()
		return nil
	}
	judgeErr := k.judge()
	if !isJudged(judgeErr) && k.isLikelyServing() {
		k.editState(func(s *state) { s.presumedServing = true })
		k.warn("the node was taken for a serving one, since its cluster could not be asked: " + judgeErr.Error())
	}
	k.takeCordonBack()
	if k.Wanted == nil {
		return nil
	}
	if !k.isOwedHold() && !k.readRecord().isHeld() {
		k.openGate()
		return nil
	}
	return k.placeWanted(ctx, judgeErr)
}

// isOwedHold reports whether the node is new, and this request has not let go of it yet.
func (k *Keeper) isOwedHold() bool { return !k.Hold().Serving && !k.readRecord().isDoneWith(k.Request) }

// HoldForUpdate holds a serving node if holdOnUpdate asks for that. It goes on as Start does, but evicts nothing.
func (k *Keeper) HoldForUpdate(ctx context.Context) error {
	isUpdate := !k.readRecord().isDoneWith(k.Request) // and not a later boot
	if !k.spec().HoldOnUpdate || !isUpdate {
		return nil
	}
	defer k.lockCalls()()
	k.own.isForUpdate = true
	if k.own.exists() {
		return nil
	}
	judgeErr := k.judge()
	return k.placeWanted(ctx, judgeErr)
}

// placeWanted makes the request's hold this pass's own, and tries to place it until it is clear whether that is refused.
func (k *Keeper) placeWanted(ctx context.Context, judgeErr error) error {
	if err := k.adopt(*k.Wanted); err != nil {
		return err
	}
	if k.isOvertaken() {
		judgeErr = k.judge()
	}
	if k.own.holdsKubelet() {
		return nil // its condition is left to the worker
	}
	k.place(judgeErr)
	for k.isRefusalInDoubt() {
		if err := retry.Sleep(ctx, retryEvery); err != nil {
			return err
		}
		k.renew()
	}
	if refusal := k.readState().Refusal; refusal != nil {
		return refusal
	}
	return nil
}

// isOvertaken reports whether another list may have released the node between this one's judgement and the note of its hold.
func (k *Keeper) isOvertaken() bool {
	others, _ := k.survey() // the note has just been written
	return others.haveReleased()
}

func (k *Keeper) isRefusalInDoubt() bool {
	return !k.own.refusals.since.IsZero() && k.readState().Refusal == nil
}

// adopt notes a hold that is about to be placed. It places the kubelet's, which needs no API server.
func (k *Keeper) adopt(spec settings.Kubernetes) error {
	err := k.withNeighbours(func(neighbours) error {
		return k.editRecord(func(r *record) { r.holdFor(spec).KubeletLetGo = false })
	})
	if err != nil {
		return err
	}
	k.own.spec = &spec
	k.own.isPending = true
	if spec.Hold == settings.HoldKubelet {
		return k.holdKubelet()
	}
	return nil
}

func (k *Keeper) dropOwnHold() {
	k.own = ownHold{}
	k.intruders = nil
	k.editState(func(s *state) {
		s.Hold = lifecycle.Hold{IsNode: s.IsNode}
		s.evicting = false
	})
}

// keepHeld is the worker's part: it judges a node that could not be judged, and places or renews the hold when that is due.
func (k *Keeper) keepHeld() {
	if k.Wanted == nil {
		return
	}
	if !k.own.exists() && k.readState().presumedServing {
		_ = k.judge() // which is tried again for as long as it fails
	}
	if !k.own.exists() && k.isOwedHold() {
		if err := k.adopt(*k.Wanted); err != nil {
			k.editState(func(s *state) { s.Refusal = failure.From(err) })
		}
	}
	if k.own.isPending || time.Since(k.own.triedAt) >= renewEvery {
		k.renew()
	}
}

// renew is place, after a judgement if the hold is in doubt.
func (k *Keeper) renew() {
	var judgeErr error
	if k.own.isPending {
		judgeErr = k.judge()
	}
	k.place(judgeErr)
}

// place tries once to put the hold, or for the kubelet's only its condition, on the Node.
// judgeErr is how the judgement before it has failed, if it has.
func (k *Keeper) place(judgeErr error) {
	if !k.own.exists() {
		return
	}
	err := k.holdNode(*k.own.spec, judgeErr)
	if err == nil && !k.own.holdsKubelet() {
		k.expectIntruders()
	}
	k.notePlacing(err)
}

// notePlacing notes how a try to place the hold has ended.
func (k *Keeper) notePlacing(err error) {
	k.own.isPending = err != nil
	k.own.triedAt = time.Now()
	if k.own.holdsKubelet() {
		return // it needs no API server, which seldom knows a node whose kubelet has not started
	}
	isPlaced := k.readRecord().isConfirmed(*k.own.spec) // a hold outlasts an API server's outage
	// With the hold in place a refusal only matters if it lasts until the release.
	// Only an answer makes it final, never the clock alone, so Start knows of it before anyone can cut Start short.
	refusedFor := k.own.refusals.measure(refuses(err) && !isPlaced)
	k.editState(func(s *state) {
		s.Placed = isPlaced
		s.Obstacle = nil
		s.Refusal = nil
		if err != nil {
			s.Obstacle = failure.From(err)
		}
		if refusedFor >= refusalGrace {
			s.Refusal = s.Obstacle
		}
	})
}

// holdNode puts spec on the Node, which confirms this pass's own hold.
func (k *Keeper) holdNode(spec settings.Kubernetes, judgeErr error) error {
	if judgeErr != nil && !kube.IsUnregistered(judgeErr) { // a missing Node may be created
		return judgeErr
	}
	err := k.try(spec, func(ctx context.Context, n Node) error {
		warning, err := n.Hold(ctx)
		if spec.Hold != settings.HoldTaint || !k.readRecord().isServing() { // only a new node should have been born with the taint
			k.warn(warning)
		}
		return err
	})
	if err != nil || k.readRecord().isConfirmed(*k.own.spec) {
		return err
	}
	return k.editRecord(func(r *record) { r.holdFor(*k.own.spec).Confirmed = true })
}
