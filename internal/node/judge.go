package node

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
)

// Peek says whether the machine is a node, and whether that is serving, as a pass would find it.
// It makes one short try, and records nothing. The Store may be nil.
func Peek(ctx context.Context, c Config) (hold lifecycle.Hold, err error) {
	var r record
	if c.Store != nil {
		if r, err = store.Load[record](c.Store, recordName); err != nil {
			return hold, err
		}
	}
	others := c.readNeighbours(&r)
	c.borrowedWay = c.findWay(&r, others)
	if r.isOverruledBy(others) {
		r.takeReleaseBack()
	}
	hold.IsNode = c.Wanted != nil || c.hasKubelet()
	hold.Serving = r.isServing()
	if hold.Serving || !hold.IsNode {
		return hold, nil
	}
	ctx, cancel := context.WithTimeout(ctx, shortTry)
	defer cancel()
	j := c.newJudgement(&r, others)
	err = j.run(func(spec settings.Kubernetes, call call) error { return c.connectAndCall(ctx, spec, call) })
	hold.Serving = j.serving
	if !isJudged(err) {
		hold.Serving = j.isLikelyServing()
	}
	return hold, nil
}

// history takes in what the other lists know, since the standing is the machine's.
func (c Config) history(r *record, others neighbours) history {
	provisioned, _ := c.Machine.ProvisionedAt()
	var q lifecycle.Queue
	if c.Store != nil {
		q, _ = c.Store.Queue() // the record has come from the same journal
	}
	h := history{
		hasSucceeded: q.HasSucceeded,
		confirmed:    r.hasConfirmedClaim(),
		kubeletHeld:  c.Machine.KubeletHeld(),
		released:     others.haveReleased() && !r.isHeldAsNew(),
		newSince:     r.NewSince,
		provisioned:  provisioned,
		now:          time.Now(),
	}
	for _, n := range others {
		if !n.isServing() {
			h.confirmed = h.confirmed || n.hasConfirmedClaim()
			h.newSince = cmp.Or(h.newSince, n.NewSince)
		}
	}
	return h
}

// judgement asks the cluster for what the rules need.
type judgement struct {
	history
	way     settings.Kubernetes
	others  neighbours
	sight   kube.Sight
	serving bool
}

func (c Config) newJudgement(r *record, others neighbours) judgement {
	return judgement{history: c.history(r, others), way: c.asKubelet(), others: others}
}

func (j *judgement) run(try func(settings.Kubernetes, call) error) error {
	if j.released && !j.mayBeBornHeld() {
		j.serving = true
		j.sight.Marked = true // for all that is known
		return nil
	}
	if err := try(j.way, j.look); err != nil {
		return err
	}
	for _, spec := range j.othersHolds() {
		if j.sight.Marked {
			break
		}
		if err := try(spec, j.lookForMark); err != nil {
			return err
		}
	}
	j.serving = j.isServing(j.sight, nil)
	if j.serving || j.isNewForSure(j.sight) {
		return nil
	}
	return try(j.way, j.judgeByPods)
}

// mayBeBornHeld reports whether a taint on the Node would be this list's own, which no release by another has lifted.
func (j *judgement) mayBeBornHeld() bool {
	byDefault := settings.Kubernetes{Hold: settings.HoldTaint, Taint: settings.DefaultTaint}
	isAnothers := j.others.some(func(n neighbour) bool { return n.claims(j.way) || n.claims(byDefault) })
	return j.way.Hold == settings.HoldTaint && !isAnothers
}

// othersHolds returns those that a look by this list's own key would miss, each with this list's way to the Node.
func (j *judgement) othersHolds() (specs []settings.Kubernetes) {
	for _, n := range j.others {
		for _, p := range n.Holds {
			if p.Hold == settings.HoldTaint || p.Hold == settings.HoldCondition {
				spec := j.way
				spec.Hold = p.Hold
				spec.Taint = p.Taint
				specs = append(specs, spec)
			}
		}
	}
	return specs
}

func (j *judgement) look(ctx context.Context, n Node) (err error) {
	j.sight, err = n.Look(ctx)
	return err
}

func (j *judgement) lookForMark(ctx context.Context, n Node) error {
	sight, err := n.Look(ctx)
	j.sight.Marked = sight.Marked
	return err
}

func (j *judgement) judgeByPods(ctx context.Context, n Node) error {
	pods, err := n.Pods(ctx)
	if meansNoPods(err, n.HasKubelet()) {
		return nil
	}
	j.serving = j.isServing(j.sight, pods)
	return err
}

// isLikelyServing is for a node whose cluster could not be asked.
func (k *Keeper) isLikelyServing() bool {
	others, _ := k.survey() // the judgement has met any fault
	return k.history(k.readRecord(), others).isLikelyServing()
}

// judge is lookAndJudge for a pass, which also starts the kubelet of a node that turns out to be serving.
func (k *Keeper) judge() error {
	if k.readRecord().isServingForAll() {
		return nil
	}
	_, err := k.lookAndJudge()
	if k.readRecord().isServing() && !k.own.isForUpdate {
		return cmp.Or(k.releaseUnwantedKubelet(), err)
	}
	return err
}

// lookAndJudge tries once to tell whether the node is new or serving, and records the answer.
// A kube.Absent comes with the answer "new". Any other error leaves the question open.
func (k *Keeper) lookAndJudge() (kube.Sight, error) {
	others, err := k.survey()
	if err == nil && k.readRecord().isOverruledBy(others) {
		err = k.editRecord((*record).takeReleaseBack)
	}
	if err != nil || k.readRecord().isServing() {
		return kube.Sight{}, err
	}
	j := k.newJudgement(k.readRecord(), others)
	j.newSince = cmp.Or(j.newSince, k.start.noNodeAt)
	judgeErr := j.run(k.try)
	if judgeErr != nil && !kube.IsAbsent(judgeErr) {
		return j.sight, judgeErr
	}
	if j.serving {
		err = k.noteServing(j.sight)
	} else {
		err = k.noteNew(j.history)
	}
	if err == nil {
		k.editState(func(s *state) { s.presumedServing = false })
	}
	return j.sight, cmp.Or(err, judgeErr)
}

func isJudged(err error) bool { return err == nil || kube.IsAbsent(err) }

func (k *Keeper) noteNew(h history) error {
	since := h.now.UTC()
	if h.staysNew() {
		since = h.newSince.UTC()
	}
	if since.Equal(k.readRecord().NewSince) {
		return nil
	}
	return k.editRecord(func(r *record) { r.NewSince = since })
}

// noteServing also withdraws the holds that were meant for a new node. What is on the Node stays until success lifts it.
func (k *Keeper) noteServing(sight kube.Sight) error {
	if k.own.isForUpdate {
		return k.editRecord(func(r *record) { r.FoundServing = true })
	}
	err := k.editRecord(func(r *record) {
		r.FoundServing = true
		r.Holds = slices.DeleteFunc(r.Holds, func(p placement) bool {
			mayBeOnNode := p.Confirmed || sight.Marked
			return p.Hold == settings.HoldKubelet || !mayBeOnNode
		})
		for i := range r.Holds {
			r.Holds[i].Confirmed = false // and so no later pass renews it
		}
		if !r.Cordon.isConfirmed() && !sight.Marked {
			r.Cordon = drainCordon{}
		}
	})
	if err != nil {
		return err
	}
	k.dropOwnHold()
	return nil
}
