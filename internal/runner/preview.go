package runner

import (
	"context"
	"errors"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/hold"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/settings"
)

// Preview says what these settings would do here, if every step succeeded. It asks
// the sources of unpinned files whether they have changed, but runs and stores nothing.
func Preview(ctx context.Context, m Machine, s *settings.Settings, env host.Env) ([]plan.Forecast, error) {
	if err := s.CheckNew(s.Steps); err != nil {
		return nil, err
	}
	world, deferred, err := worldForPreview(m, s)
	if err != nil {
		return nil, err
	}
	world.Timestamp = s.Timestamp
	j := newJob(m, s, env, true)
	defer j.close()
	quietly := func(fetch.Progress) {}
	steps, err := j.steps(func(file settings.File) ([]byte, error) { return j.fetcher.Read(ctx, file, quietly) })
	if err != nil {
		return nil, err
	}
	if err := s.CheckNew(steps); err != nil {
		return nil, err
	}
	forecasts := world.Forecast(steps, func(step settings.Step) (plan.Inputs, *failure.Error) {
		inputs, err := j.action(step).Resolve(ctx, true, quietly)
		if err != nil {
			return nil, failure.From(err)
		}
		return inputs, nil
	})
	for i := range forecasts {
		forecasts[i].Deferred = deferred && (forecasts[i].Reboot != "" || forecasts[i].OwesReboot)
	}
	return forecasts, ctx.Err()
}

func worldForPreview(m Machine, wanted *settings.Settings) (world plan.World, defers bool, err error) {
	d, err := openDesk(m)
	if errors.Is(err, ErrNothingYet) {
		return plan.World{Request: 1, Records: map[string]checkpoint.Step{}}, wanted.Reboots == settings.RebootsDefer, nil
	} else if err != nil {
		return world, false, err
	}
	s, err := d.situation()
	if err != nil {
		return world, false, err
	}
	keeper, err := hold.Open(hold.Config{Store: d.store})
	if err != nil {
		return world, false, err
	}
	records, inherited, err := d.store.StepsAndInherited()
	world = plan.World{Request: s.run.Request + 1, Boot: s.boot, Key: d.store.Key(), Records: records, Inherited: inherited}
	return world, defersReboots(wanted, keeper), err
}
