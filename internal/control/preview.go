package control

import (
	"context"
	"errors"

	"github.com/afterboot/afterboot/internal/activity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/job"
	"github.com/afterboot/afterboot/internal/node"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/reboot"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
)

// Preview says what these settings would do here, if every step succeeded. It asks
// the sources of unpinned files whether they have changed, but runs and stores nothing.
func (c Control) Preview(ctx context.Context, s *settings.Settings) ([]plan.Forecast, error) {
	if err := s.CheckNew(s.Steps); err != nil {
		return nil, err
	}
	p, err := c.newPreview(ctx, s, c.Machine.Env())
	if err != nil {
		return nil, err
	}
	defer p.job.Close()
	return p.world.Forecast(p.steps, p.resolver(ctx)), ctx.Err()
}

// preview is a request that is only imagined.
type preview struct {
	job   *job.Job
	world plan.World
	steps []plan.Step
}

func quietly(activity.Update) {}

func (c Control) newPreview(ctx context.Context, s *settings.Settings, env host.Env) (p preview, err error) {
	if p.world, err = c.worldOfNextRequest(s); err != nil {
		return p, err
	}
	p.world.Timestamp = s.Timestamp
	p.job = job.New(job.Config{Machine: c.Machine, Place: c.Place, Settings: s, Env: env})
	list, err := p.job.FetchList(ctx, quietly)
	if err == nil {
		p.steps, err = p.job.List(list)
	}
	if err != nil {
		p.job.Close()
	}
	return p, err
}

func (p preview) resolver(ctx context.Context) func(plan.Step) (plan.Inputs, *failure.Error) {
	return func(step plan.Step) (plan.Inputs, *failure.Error) {
		inputs, err := p.job.Action(step).Resolve(ctx, true, quietly)
		if err != nil {
			return nil, failure.From(err)
		}
		return inputs, nil
	}
}

func (c Control) worldOfNextRequest(s *settings.Settings) (world plan.World, err error) {
	state, err := c.open()
	if errors.Is(err, store.ErrNone) {
		return plan.World{Request: 1, Records: map[string]plan.Record{}, DefersReboots: reboot.Deferred(s, false)}, nil
	} else if err != nil {
		return world, err
	}
	boot, err := c.Machine.BootID()
	if err != nil {
		return world, err
	}
	q, err := state.Queue()
	if err != nil {
		return world, err
	}
	if world, err = state.World(q.LastID+1, boot); err != nil {
		return world, err
	}
	serving, err := node.Serving(state.Store)
	world.DefersReboots = reboot.Deferred(s, serving)
	return world, err
}
