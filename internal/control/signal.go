package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/job"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/redact"
	"github.com/afterboot/afterboot/internal/reporter"
	"github.com/afterboot/afterboot/internal/step/wait"
	"github.com/afterboot/afterboot/internal/store"
)

// ErrNotSettled means that settings are about to change, so that it is unclear which an answer is for.
var ErrNotSettled = errors.New("newer settings are about to take over, and need an answer of their own; signal again once `afterboot status` shows their steps")

// Signal answers a wait step of the latest settings, also before it is reached. If waitID is given, only that wait is answered.
// Unless it fails, the result is plan.HeardNow, plan.HeardEarly or plan.HeardLate, and the answer is on disk.
func (c Control) Signal(ctx context.Context, name, waitID string, answer wait.Answer) (plan.Hearing, error) {
	if _, err := c.open(); err != nil {
		return 0, err
	}
	boot, err := c.Machine.BootID()
	if err != nil {
		return 0, err
	}
	var q lifecycle.Queue
	var world plan.World
	state, err := c.change(false, func(state *reporter.Reporter, now lifecycle.Queue) error {
		q = now
		switch {
		case q.Latest() == nil:
			return store.ErrNone
		case q.Waiting != nil && q.Current != nil && q.Current.UnderWay():
			return ErrNotSettled
		}
		world, err = state.World(q.Latest().ID, boot)
		return err
	})
	if err != nil {
		return 0, err
	}
	latest := q.Latest()
	steps, secrets, err := c.knownSteps(ctx, state, latest)
	if err != nil {
		return 0, err
	}
	if steps != nil && !slices.ContainsFunc(steps, func(s plan.Step) bool { return s.Name == name && s.Wait != nil }) {
		return 0, fmt.Errorf("%w %q that waits; `afterboot status` lists the steps", lifecycle.ErrNoSuchStep, name)
	}

	maps.Copy(world.Records, world.AtStart(latest.Reruns, latest.Retry))
	if !latest.ReopensIn(boot) {
		world.Scope = latest.Scope()
		world.StoppedAt = latest.StoppedAt()
	}
	atWork := q.Waiting != nil || latest.NeedsPass(boot)
	hearing := world.Hear(steps, name, plan.Answer{Rejects: answer.Result == wait.Failure, ByID: waitID != ""}, atWork)
	book := wait.BookIn(state.Store)
	presentID, _, _ := book.Latest(name)
	isThatWait := hearing != plan.HeardEarly && strings.EqualFold(waitID, presentID)
	answer.Message = secrets.String(answer.Message)
	switch {
	case waitID != "" && !isThatWait:
		return 0, fmt.Errorf("step %q is not at the wait with that id", name)
	case hearing == plan.NothingWaits:
		return 0, errors.New("these settings have failed, so nothing waits; see `afterboot status`")
	case hearing == plan.EndedAnother:
		return 0, fmt.Errorf("step %q has %s and waits no more; `afterboot rerun %s` starts another wait", name, world.Records[name].Phase(), name)
	case hearing == plan.HeardEarly:
		return hearing, book.Signal(name, latest.ID, 0, answer)
	case hearing == plan.HeardNow:
		return hearing, book.Signal(name, latest.ID, world.Records[name].Serial, answer)
	}
	return hearing, nil
}

// knownSteps returns a request's steps and secrets, as far as they can be known without the runner.
func (c Control) knownSteps(ctx context.Context, state *reporter.Reporter, record *lifecycle.Record) ([]plan.Step, redact.Redactor, error) {
	opened, err := c.Origins.Open(ctx, record, state.Key())
	if err != nil {
		return nil, redact.Redactor{}, nil
	}
	j := job.New(job.Config{Machine: c.Machine, Place: c.Place, Settings: opened.Settings, Env: record.Env})
	defer j.Close()
	list, err := state.List(record.ID, opened.Content)
	if err != nil || (list == nil && opened.Settings.StepsFrom != nil) {
		return nil, j.Hidden(), err
	}
	steps, err := j.List(list)
	return steps, j.Hidden(), err
}
