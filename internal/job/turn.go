package job

import (
	"context"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/activity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/internal/turn"
)

// TurnStores connects a job to a store of turns. Job.TurnStore is the one that talks to servers.
type TurnStores func(*Job, turn.Address) turn.Store

// OpenTurn returns what looks after this list's turns during one pass. The caller must close it before the job and the neighbours.
func (j *Job) OpenTurn(s *store.Store, neighbours *Neighbours) (*Turn, error) {
	keeper, err := turn.Open(j.turnConfig(s, neighbours))
	return &Turn{Keeper: keeper, job: j}, err
}

// Turn is a keeper that knows which change a list of steps is.
type Turn struct {
	*turn.Keeper
	job *Job
	// known is the change, once all of it is known. A pass has one list of steps.
	known *turn.Change
}

// TakesTurns reports whether an update needs a turn on this machine. Came is when its request did.
func (j *Job) TakesTurns(node lifecycle.Hold, hasSucceeded bool, came time.Time) bool {
	s := j.Settings
	switch {
	case s.Rollout == nil:
		return false
	case node.Serving:
		return true
	case s.Kubernetes != nil && s.Rollout.ConfigMap != "": // it may have no way to the store until it has joined
		return false
	case hasSucceeded:
		return true
	}
	provisioned, known := j.Machine.ProvisionedAt()
	return !node.IsNode && known && came.Sub(provisioned) > host.NewVMTime
}

// Succeed gives the turns back after a success at these steps.
func (t *Turn) Succeed(ctx context.Context, world plan.World, steps []plan.Step, blocked func(*failure.Error)) error {
	if !t.Has() {
		return nil
	}
	return t.Keeper.Succeed(ctx, t.change(ctx, world, steps, quietly), blocked)
}

// Take makes one try at the turns that the world lacks for these steps.
func (t *Turn) Take(ctx context.Context, world plan.World, steps []plan.Step, progress func(activity.Update)) error {
	change := t.change(ctx, world, steps, progress)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return t.Keeper.Take(ctx, change, t.need(world))
}

// Await waits for those turns.
func (t *Turn) Await(ctx context.Context, world plan.World, steps []plan.Step, blocked func(*failure.Error)) error {
	return t.Keeper.Await(ctx, t.change(ctx, world, steps, quietly), t.need(world), blocked)
}

func (t *Turn) need(world plan.World) turn.Need {
	return turn.Need{Own: world.LacksTurn, Outage: world.LacksOthersTurns || t.job.HoldsForUpdates()}
}

// HoldsForUpdates reports whether any update takes the node out of service, whatever its steps are.
func (j *Job) HoldsForUpdates() bool {
	return j.Settings.Kubernetes != nil && j.Settings.Kubernetes.HoldOnUpdate
}

func quietly(activity.Update) {}

func (t *Turn) change(ctx context.Context, world plan.World, steps []plan.Step, progress func(activity.Update)) turn.Change {
	if t.known != nil {
		return *t.known
	}
	change := t.job.change(ctx, world, steps, progress)
	if !slices.Contains(change.Files, "") {
		t.known = &change
	}
	return change
}

// RemoveTurn makes one try at giving back the turns that s knows of.
func (j *Job) RemoveTurn(ctx context.Context, s *store.Store, neighbours *Neighbours) error {
	return turn.Remove(ctx, j.turnConfig(s, neighbours))
}

func (j *Job) turnConfig(s *store.Store, neighbours *Neighbours) turn.Config {
	config := turn.Config{State: s, VM: j.vm, Wanted: turn.AddressIn(j.Settings), Others: neighbours.Served, Connect: neighbours.connect}
	if rollout := j.Settings.Rollout; rollout != nil {
		config.Limit = rollout.MaxUnavailable
	}
	return config
}

// TurnStore does no I/O. The caller must close the store.
func (j *Job) TurnStore(a turn.Address) turn.Store {
	if a.Blob != "" {
		return turn.BlobStore(a, j.fetcher, j.metadata)
	}
	return turn.ConfigMapStore(a, kube.Config{
		VM: j.vm, Getenv: j.Env.Get, Path: j.Machine.Path, Kubelet: j.Machine, Authorities: j.Machine.Authorities,
	})
}
