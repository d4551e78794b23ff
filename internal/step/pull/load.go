package pull

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/step"
)

// probeInterval does not grow: the runtime is on this machine, and a node may be waiting.
const probeInterval = 500 * time.Millisecond

func (a *Action) awaitRuntime(ctx context.Context, progress func(fetch.Progress)) error {
	waiting := fetch.Progress{Activity: fmt.Sprintf("waiting for %s to come up", a.runtime.Kind())}
	progress(waiting)
	for {
		err := a.runtime.Probe(ctx)
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		waiting.Obstacle = failure.New(failure.RuntimeUnavailable, "Start it, or name another runtime in the step.", "%s is not up: %v", a.runtime.Kind(), err)
		progress(waiting)
		retry.Pause(ctx, probeInterval)
	}
}

func (a *Action) load(ctx context.Context, item *item, attempt step.Attempt) error {
	attempt.Tell(fmt.Sprintf("loading %s into %s", item.name, a.runtime.Kind()), nil)
	err := a.runtime.Load(ctx, attempt.Stdout, func(w io.Writer) error {
		return writeArchive(w, item.name, item.image, a.Store.layers(a.Step.Name))
	})
	switch {
	case err == nil:
		fmt.Fprintf(attempt.Stdout, "Loaded %s into %s.\n", item.name, a.runtime.Kind())
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return failure.New(failure.LoadFailed, "Read its output below or with `afterboot logs "+a.Step.Name+"`, and check its disk space.",
		"%s did not take %s: %v", a.runtime.Kind(), item.name, err)
}
