package control

import (
	"context"
	"errors"

	"github.com/afterboot/afterboot/internal/job"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/internal/turn"
	"github.com/afterboot/afterboot/settings"
)

// ErrNoRollout means that the settings name no store of turns.
var ErrNoRollout = errors.New("the settings have no rollout; give a settings file that has one")

// Turns lists the holders in the store that these settings name. If they are nil, it goes by those in force, of every list.
// Unless release is empty, it first removes this list's entries for the machine with that name or id.
func (c Control) Turns(ctx context.Context, given *settings.Settings, release string) (turn.Roll, error) {
	j, err := c.jobOf(ctx, given)
	if err != nil {
		return turn.Roll{}, err
	}
	defer j.Close()
	var own *turn.Pool
	if address := turn.AddressIn(j.Settings); address != nil {
		own = &turn.Pool{Address: *address, Store: c.TurnStores(j, *address)}
		defer own.Store.Close()
	}
	var others []turn.Pool
	if given == nil {
		neighbours := c.neighboursOf(j)
		defer neighbours.Close()
		others = neighbours.Pools(ctx)
	}
	pools := turn.Distinct(own, others)
	switch {
	case len(pools) == 0:
		return turn.Roll{}, ErrNoRollout
	case release == "":
		return turn.List(ctx, pools)
	}
	return turn.Release(ctx, pools, c.Place.Name, release)
}

func (c Control) neighboursOf(j *job.Job) *job.Neighbours {
	return j.Neighbours(c.Cluster, c.TurnStores)
}

func (c Control) jobOf(ctx context.Context, given *settings.Settings) (*job.Job, error) {
	if given != nil {
		return c.newJob(given, c.Machine.Env()), nil
	}
	s, err := c.look()
	if err != nil {
		return nil, err
	}
	return c.jobInForce(ctx, s)
}

// jobInForce returns a job that only looks, for the settings in force.
func (c Control) jobInForce(ctx context.Context, s *state) (*job.Job, error) {
	current := s.queue.Current
	if current == nil {
		return nil, store.ErrNone
	}
	opened, err := c.Origins.Open(ctx, current, s.Key())
	if err != nil {
		return nil, err
	}
	return c.newJob(opened.Settings, current.Env), nil
}
