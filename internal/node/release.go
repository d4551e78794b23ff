package node

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

// How long a call is repeated through an outage.
const (
	// courtesyWait is for a condition that holds nothing back.
	courtesyWait = 30 * time.Second
	// doubtWait is for a hold of earlier settings that may never have been placed. They may name a server that will never answer.
	doubtWait = time.Minute
	endless   = time.Duration(math.MaxInt64)
)

// Release lets go of the list's claims, and notes that the node is serving unless another list still holds it. If there is something
// to lift, it waits for the API server until ctx ends, and meanwhile Hold has the obstacle. It does nothing on a machine that is no node.
func (k *Keeper) Release(ctx context.Context) error {
	mustLift := k.readRecord().hasAnythingToLift()
	if !mustLift && !k.findNode() {
		return nil
	}
	if mustLift {
		k.stop(300 * time.Millisecond) // or news of a step could land after the release
		defer k.startWorker()
	}
	if err := k.awaitReady(ctx); err != nil {
		return err
	}
	if mustLift {
		if err := k.liftAll(ctx); err != nil {
			return err
		}
	}
	defer k.lockCalls()()
	wasHeld := k.own.exists() && !k.own.isPending
	k.dropOwnHold()
	if err := k.withNeighbours(k.finish); err != nil {
		return err
	}
	if leftTo := k.Hold().LeftTo; wasHeld && len(leftTo) > 0 { // or AfterbootReady would go on telling of this list's last step
		news := kube.Progress{Reason: "Held", Message: "The node is still held by " + report.Lists(leftTo) + ".", Held: true}
		_ = k.tryFor(shortTry, *k.Wanted, func(ctx context.Context, n Node) error { return n.Tell(ctx, news) }) // news is only a courtesy
	}
	_ = k.showReady(shortTry) // nothing waits for it, and ShowHealth tries again
	return nil
}

// finish forgets all that was of this request alone.
func (k *Keeper) finish(others neighbours) error {
	err := k.editRecord(func(r *record) {
		k.noteEnd(r, others)
		*r = record{lasting: r.lasting}
		r.AwaitsNode = r.AwaitsNode && k.Wanted != nil
	})
	if err != nil {
		return err
	}
	k.released = true
	k.editState(func(s *state) {
		s.uncordoning = false
		s.LeftTo = others.names(neighbour.keepsPodsOff)
	})
	return nil
}

// noteEnd says that the request is done with the node. That puts a new node into service only if no other list holds it.
func (k *Keeper) noteEnd(r *record, others neighbours) {
	if !r.isServingForAll() && others.some(neighbour.isHoldingNew) {
		r.takeReleaseBack()
		r.DoneIn = k.Request
		return
	}
	hasHeld := k.Wanted != nil || len(r.Holds) > 0
	r.NeverHeld = !hasHeld && !r.isServingForAll() && !others.haveReleased()
	r.ReleasedIn = k.Request
}

// beginLifting comes before each effect. Lifting can take effect and yet be cut off, or lose its reply, so from here on the node may be serving.
func (k *Keeper) beginLifting(others neighbours) error {
	return k.editRecord(func(r *record) {
		if r.isHeld() || r.Cordon.isConfirmed() {
			k.noteEnd(r, others)
		}
		r.ShownReady = false
	})
}

func (k *Keeper) liftAll(ctx context.Context) error {
	k.editState(func(s *state) { s.Lifting = true }) // after which nothing is placed again
	var own *placement
	var pastKubelets []placement
	for _, p := range k.readRecord().Holds {
		switch {
		case k.own.exists() && p.is(*k.own.spec):
			own = &p
		case p.Hold == settings.HoldKubelet:
			pastKubelets = append(pastKubelets, p)
		default:
			if err := k.liftPast(ctx, p); err != nil {
				return err
			}
		}
	}
	if err := k.withNeighbours(k.liftKubelet); err != nil {
		return err
	}
	for _, p := range pastKubelets {
		if err := k.liftPast(ctx, p); err != nil {
			return err
		}
	}
	if cordon := k.readRecord().Cordon; cordon.exists() {
		if err := cmp.Or(k.persist(ctx, cordon.claim(), endless)); err != nil {
			return err
		}
	}
	switch {
	case own == nil:
		return nil
	case own.Hold == settings.HoldKubelet:
		return k.showKubeletReleased(ctx, *own)
	}
	return cmp.Or(k.persist(ctx, claim{*own, ofSettings}, endless))
}

func (k *Keeper) liftKubelet(others neighbours) error {
	if !k.readRecord().holdsKubelet() {
		return nil
	}
	if err := k.beginLifting(others); err != nil {
		return err
	}
	return k.letKubeletGo(others)
}

// liftPast lifts a hold of earlier settings.
func (k *Keeper) liftPast(ctx context.Context, p placement) error {
	isKubelets := p.Hold == settings.HoldKubelet
	patience := doubtWait
	switch {
	case p.Confirmed:
		patience = endless
	case isKubelets:
		patience = 0 // only a condition could be left
	}
	past := claim{p, ofPast}
	clusterErr, recordErr := k.persist(ctx, past, patience)
	switch {
	case clusterErr == nil || recordErr != nil:
		return recordErr
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case p.Confirmed:
		k.warn(fmt.Sprintf("the %s hold of earlier settings must be lifted by hand: %v", p.Hold, clusterErr))
	case !refuses(clusterErr) && !isKubelets: // what is refused now was not placed then
		k.warn(fmt.Sprintf("the %s hold of earlier settings may have been placed, and if so must be lifted by hand: %v", p.Hold, clusterErr))
	}
	return k.editRecord(func(r *record) { r.forget(past) })
}

// showKubeletReleased takes back the AfterbootReady=False that came with the kubelet's hold, if it can.
func (k *Keeper) showKubeletReleased(ctx context.Context, p placement) error {
	if !p.Confirmed {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, courtesyWait)
	defer cancel()
	clusterErr, recordErr := k.persist(ctx, claim{p, ofSettings}, endless)
	if clusterErr != nil {
		k.warn("the kubelet was released, but the Node's condition could not be set")
	}
	return recordErr
}

// persist tries to let go of a claim until that succeeds, is refused for good, has had its time, or ctx ends.
// An answer with Retry-After is always followed by another call, since it shows that the API server is there.
func (k *Keeper) persist(ctx context.Context, c claim, patience time.Duration) (clusterErr, recordErr error) {
	var refusals streak
	for began := time.Now(); ; {
		clusterErr, recordErr = k.letGo(c)
		isOver := time.Since(began) >= patience && retry.WaitAfter(clusterErr) == 0
		if clusterErr == nil || isOver {
			return clusterErr, recordErr
		}
		k.editState(func(s *state) { s.Obstacle = failure.From(clusterErr) })
		if refusals.measure(refuses(clusterErr)) >= refusalGrace {
			return clusterErr, nil
		}
		k.endImageHold() // the worker has stopped, and the API server may be this kubelet's to start
		if err := retry.Sleep(ctx, retryEvery); err != nil {
			return err, nil
		}
	}
}

// letGo makes one try.
func (k *Keeper) letGo(c claim) (clusterErr, recordErr error) {
	defer k.lockCalls()()
	recordErr = k.withNeighbours(func(others neighbours) error {
		if err := k.beginLifting(others); err != nil {
			return err
		}
		shownReady, err := k.lift(tryTimeout, c, others)
		isPutOff := isKeptFromRegistering(err, others)
		if err != nil && !isPutOff {
			clusterErr = err
			return nil
		}
		mayBeBornHeld := c.Hold == settings.HoldTaint || c.Hold == settings.HoldCondition
		return k.editRecord(func(r *record) {
			r.forget(c)
			r.ShownReady = shownReady
			r.AwaitsNode = isPutOff && mayBeBornHeld
		})
	})
	return clusterErr, recordErr
}
