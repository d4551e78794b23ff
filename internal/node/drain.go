package node

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/activity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

const (
	// drainPatience is how long a node stays cordoned for a drain that is blocked.
	drainPatience = 10 * time.Minute
	// outageGrace keeps one lost answer from letting a new node reboot without a drain.
	outageGrace = 5 * time.Second
)

// errMisjudged keeps a drain from cordoning anything. The runner then plans a new pass.
var errMisjudged = errors.New("the node was taken for new, and is serving")

// Drain cordons the node, evicts its ordinary pods, and waits until they are gone. The cordon stays until Release.
// It fails with DrainBlocked, a refusal, or the cause of ctx, and then takes its cordon back.
// It fails at once if a node that Start took for new has turned out to be serving: the pass was planned for a new one.
func (k *Keeper) Drain(ctx context.Context, progress func(activity.Update)) error {
	if isNode, err := k.findNodeAgain(); !isNode || err != nil {
		return err
	}
	k.editState(func(s *state) { s.draining = true })
	err := k.drain(ctx, progress)
	k.editState(func(s *state) { s.draining = false })
	k.startWorker() // the machine may have become a node since Start
	defer k.lockCalls()()
	k.takeCordonBack()
	return err
}

// findNodeAgain is findNode by the ways that other lists have brought since Start.
func (k *Keeper) findNodeAgain() (bool, error) {
	defer k.lockCalls()()
	err := k.borrowWay()
	return k.findNode(), err
}

func (k *Keeper) drain(ctx context.Context, progress func(activity.Update)) error {
	const draining = "draining the node"
	progress(activity.Update{Activity: draining})
	d := &drain{Keeper: k, eviction: newEviction()}
	for ctx.Err() == nil {
		outcome, clusterErr := d.round()
		switch outcome {
		case drained, drainedEnough:
			return d.finish(outcome, clusterErr)
		case refused:
			return clusterErr
		case blocked:
			return d.obstacle(clusterErr)
		case goesOn:
			progress(activity.Update{Activity: draining, Obstacle: d.obstacle(clusterErr)})
			retry.Pause(ctx, d.pause())
		}
	}
	return context.Cause(ctx)
}

// drain is one call of Drain.
type drain struct {
	*Keeper
	*eviction
	failures streak
}

func (d *drain) round() (outcome drainOutcome, clusterErr error) {
	defer d.lockCalls()()
	clusterErr = d.cordonAndEvict()
	at := drainState{
		serving:       d.Hold().Serving,
		hasKubelet:    d.hasKubelet(),
		hasUnseenPods: clusterErr != nil && d.mayRunOrdinaryPods(),
		left:          d.left,
		waitedBefore:  d.left.isAmong(d.waitedFor),
		waited:        time.Since(d.began),
		clusterErr:    clusterErr,
		failingFor:    d.failures.measure(clusterErr != nil),
		refusedFor:    d.refusals.measure(refuses(clusterErr)),
	}
	return at.outcome(), clusterErr
}

// mayRunOrdinaryPods stands in for a list of the pods. The machine alone cannot tell a DaemonSet's pod from an ordinary one.
func (d *drain) mayRunOrdinaryPods() bool {
	r := d.readRecord()
	isHeldEmpty := d.own.exists() && !d.own.isPending && r.Cleared && r.Stayed == ""
	return !d.emptied && !isHeldEmpty && d.Machine.RunsPods()
}

func (d *drain) cordonAndEvict() error {
	if err := d.judge(); err != nil {
		return err
	}
	if d.start.wasNew && d.Hold().Serving {
		return errMisjudged
	}
	spec := d.asKubelet()
	spec.Hold = settings.HoldCordon
	spec.Taint = ""
	// A pod with no controller makes the drain pointless, so the node goes on serving.
	if err := d.try(spec, d.list); err != nil || len(d.left.bare) > 0 {
		return err
	}
	if err := d.cordon(spec); err != nil {
		return err
	}
	if err := d.try(spec, d.list); err != nil || len(d.left.bare) > 0 { // pods can land until the cordon
		return err
	}
	return d.try(spec, d.evict)
}

func (d *drain) list(ctx context.Context, n Node) error {
	pods, err := n.Pods(ctx)
	if err == nil {
		d.see(pods)
	}
	return err
}

// noteCordon comes before the first try to place it.
func (d *drain) noteCordon(spec settings.Kubernetes) error {
	if noted := d.readRecord().Cordon; noted.exists() && noted.Kubernetes == spec {
		return nil
	}
	return d.withNeighbours(func(neighbours) error {
		return d.editRecord(func(r *record) {
			r.Cordon.Kubernetes = spec
			r.Cordon.reach(cordonNoted)
		})
	})
}

func (d *drain) cordon(spec settings.Kubernetes) error {
	if err := d.noteCordon(spec); err != nil {
		return err
	}
	err := d.try(spec, func(ctx context.Context, n Node) error {
		warning, err := n.Cordon(ctx)
		d.warn(warning)
		return err
	})
	if err != nil {
		return err
	}
	return d.editRecord(func(r *record) { r.Cordon.reach(cordonConfirmed) })
}

func (d *drain) obstacle(clusterErr error) *failure.Error {
	why := d.blocked(clusterErr)
	why.Cause = "the node is not drained: " + why.Cause
	return why
}

func (d *drain) finish(outcome drainOutcome, clusterErr error) error {
	defer d.lockCalls()()
	var warning string
	if outcome == drainedEnough {
		d.waitedFor = d.left.evictable()
		warning = "this new node went ahead without a full drain: " + d.blocked(clusterErr).Cause
	} else if len(d.left.returned) > 0 {
		warning = "the drain left pods that came straight back to the cordoned node: " + podNames(d.left.returned)
	}
	d.warn(warning)
	d.emptied = d.emptied || clusterErr == nil
	return d.editRecord(func(r *record) {
		r.Undrained = cmp.Or(warning, r.Undrained)
		if r.Cordon.isConfirmed() {
			r.Cordon.reach(cordonKept)
			r.MustBeReady = r.MustBeReady || r.isServing()
		}
	})
}

// takeCordonBack undoes the cordon of a drain that has not come to its end, also one that a crash cut off.
// It stays on the Node for another list that has it too. If lifting fails it stays in the record, and the worker tries again.
func (k *Keeper) takeCordonBack() {
	r := k.readRecord()
	if !r.Cordon.exists() || r.Cordon.Stage == cordonKept || k.readState().draining {
		return
	}
	isAlsoAHold := slices.ContainsFunc(r.Holds, func(p placement) bool { return p.Hold == settings.HoldCordon && p.Confirmed })
	cordon := r.Cordon.claim()
	err := k.withNeighbours(func(others neighbours) error {
		if !isAlsoAHold {
			if _, err := k.lift(tryTimeout, cordon, others); err != nil {
				return err
			}
		}
		return k.editRecord(func(r *record) { r.forget(cordon) })
	})
	k.editState(func(s *state) { s.uncordoning = err != nil && !refuses(err) })
}

// drainState is how a drain stands after a round.
type drainState struct {
	serving, hasKubelet bool
	// hasUnseenPods says that the cluster has not answered, and that ordinary pods may be running here.
	hasUnseenPods bool
	// waitedBefore says that this pass has already waited in vain for each pod that is left.
	waitedBefore bool
	left         remainder
	waited       time.Duration
	// clusterErr is how the round has failed, or nil.
	clusterErr             error
	failingFor, refusedFor time.Duration
}

type drainOutcome int

const (
	goesOn drainOutcome = iota
	drained
	// drainedEnough lets a new node go ahead with a warning.
	drainedEnough
	refused
	blocked
)

func (s drainState) outcome() drainOutcome {
	// A serving node whose kubeconfig is not found has pods all the same.
	isNoNode := kube.IsUnregistered(s.clusterErr) || (kube.IsAbsent(s.clusterErr) && !s.serving)
	mayGoAhead := !s.serving && len(s.left.bare) == 0 && !s.hasUnseenPods
	switch {
	case errors.Is(s.clusterErr, errMisjudged):
		return blocked
	case isNoNode && !s.hasUnseenPods, s.clusterErr == nil && s.left.isEmpty():
		return drained
	case mayGoAhead && meansNoPods(s.clusterErr, s.hasKubelet):
		return drained
	case s.refusedFor >= refusalGrace:
		return refused
	case refuses(s.clusterErr):
		return goesOn
	case mayGoAhead && s.hasHadItsTime():
		return drainedEnough
	case s.waited >= drainPatience:
		return blocked
	}
	return goesOn
}

// hasHadItsTime reports whether a new node has waited for long enough.
func (s drainState) hasHadItsTime() bool {
	isAway := s.failingFor >= outageGrace && retry.WaitAfter(s.clusterErr) == 0
	return isAway || s.waitedBefore || s.waited >= newNodePatience
}
