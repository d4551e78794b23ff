// Package pull is the step that loads images into a container runtime, and copies files out of them.
package pull

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/registry"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/internal/step/pull/extract"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/settings"
)

// Action pulls one step's images.
type Action struct {
	Registry *registry.Client
	Fetcher  *fetch.Fetcher
	Step     settings.Step
	Store    Store
	// Path says where a path on the host really is.
	Path func(string) string
	// Inspect is that of host.Writes.
	Inspect func(path string) (host.Target, error)
	// FindRuntime returns the runtime of a kind, or for none the machine's own.
	FindRuntime func(settings.Runtime) (host.Runtime, error)
	// OSVersion is what a Windows image must suit.
	OSVersion string
	// AsBefore asks for the images of the step's last run, whatever their tags stand for now.
	AsBefore bool

	items   []*item
	runtime host.Runtime // from Prepare, if any item is loaded
}

// item is one of the step's images, as far as it has come.
type item struct {
	settings.Image
	name  trust.Image
	image *registry.Image

	layers     *extract.Image // nil if nothing is extracted
	selections []*extract.Selection
}

func (i *item) sources() []string { return slices.Sorted(maps.Keys(i.Extract)) }

// recorded is how state and fingerprints spell a name: never with port 443. It is not for parsing.
func recorded(name trust.Image) string {
	name.Host = strings.TrimSuffix(name.Host, ":443")
	return name.String()
}

// Kind implements step.Action.
func (*Action) Kind() plan.Kind { return plan.Kind{OutlastsRequest: true, EndsAtDeadline: true} }

// Resolve implements step.Action.
func (a *Action) Resolve(ctx context.Context, recheck bool, progress func(fetch.Progress)) (plan.Inputs, error) {
	known, resolved := a.Store.resolved(a.Step.Name), map[string]*registry.Image{}
	if a.AsBefore {
		known = a.Store.lastRun(a.Step.Name)
	}
	a.items = nil
	err := a.timed(ctx, progress, func(ctx context.Context, progress func(fetch.Progress)) error {
		for _, wanted := range a.Step.Pull {
			name, err := trust.ParseImage(wanted.Image)
			if err != nil {
				return fmt.Errorf("cannot pull an image: its name %w", err)
			}
			key := recorded(name)
			if resolved[key] == nil {
				if resolved[key], err = a.resolve(ctx, name, known[key], recheck, progress); err != nil {
					return err
				}
			}
			a.items = append(a.items, &item{Image: wanted, name: name, image: resolved[key]})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if a.AsBefore { // the store has what the update has found
		return a.inputs(), nil
	}
	return a.inputs(), a.Store.remember(a.Step.Name, known, resolved)
}

func (a *Action) resolve(ctx context.Context, name trust.Image, known *registry.Image, recheck bool, progress func(fetch.Progress)) (*registry.Image, error) {
	if known != nil && (!recheck || name.Digest != "") {
		return known, nil
	}
	tell := func(obstacle *failure.Error) {
		progress(fetch.Progress{Activity: "looking up " + name.String(), Obstacle: obstacle})
	}
	tell(nil)
	return a.Registry.Resolve(ctx, name, v1.Platform{OS: runtime.GOOS, Architecture: runtime.GOARCH, OSVersion: a.OSVersion}, known, tell)
}

// inputs are sorted, since the order of the images changes nothing.
func (a *Action) inputs() plan.Inputs {
	inputs := plan.Inputs{}
	for _, item := range a.items {
		name := recorded(item.name)
		inputs[plan.ImagesPart] = append(inputs[plan.ImagesPart], name+" "+item.image.Digest())
		for from, to := range item.Extract {
			inputs["extract"] = append(inputs["extract"], name+" "+strconv.Quote(from)+" "+strconv.Quote(to))
		}
		if item.Load {
			inputs["load"] = append(inputs["load"], name)
		}
	}
	if inputs["load"] != nil && a.Step.Runtime != "" {
		inputs["runtime"] = []string{string(a.Step.Runtime)}
	}
	for _, values := range inputs {
		slices.Sort(values)
	}
	return inputs
}

// Detail implements step.Detailer, with a line for each image and its digest.
func (a *Action) Detail() string {
	var lines []string
	for _, item := range a.items {
		pinned := item.name
		if pinned.Digest = item.image.Digest(); !slices.Contains(lines, pinned.String()) {
			lines = append(lines, pinned.String())
		}
	}
	return strings.Join(lines, "\n")
}

// Prepare implements step.Action. When it returns, every layer is at hand and verified, every path
// is known to be in its image and to fit on the host, and the runtime is up.
func (a *Action) Prepare(ctx context.Context, progress func(fetch.Progress)) error {
	loads := slices.ContainsFunc(a.items, func(i *item) bool { return i.Load })
	if loads {
		var err error
		if a.runtime, err = a.FindRuntime(a.Step.Runtime); err != nil {
			advice := `Install it in an earlier step, or add "waitFor": "cloud-init" if cloud-init does.`
			if runtime.GOOS == "windows" {
				advice = "Install it in an earlier step."
			}
			return failure.New(failure.RuntimeUnavailable, advice+" To copy files out of an image, use extract.",
				"there is no container runtime to load images into: %v", err)
		}
	}
	dir, err := a.Store.makeLayers(a.Step.Name)
	if err != nil {
		return err
	}
	return a.timed(ctx, progress, func(ctx context.Context, progress func(fetch.Progress)) error {
		var selections []*extract.Selection
		for _, item := range a.items {
			if err := a.Fetcher.EnsureLayers(ctx, item.name, item.image.DistinctLayers(), dir, progress); err != nil {
				return err
			}
			if len(item.Extract) > 0 {
				progress(fetch.Progress{Activity: "reading " + item.name.String()})
				if err := a.survey(ctx, item, dir); err != nil {
					return err
				}
				selections = append(selections, item.selections...)
			}
		}
		if err := extract.Check(selections); err != nil {
			return cannotExtract(ctx, "the images", err)
		}
		if !loads {
			return nil
		}
		return a.awaitRuntime(ctx, progress)
	})
}

// Run implements step.Action. No file is replaced until all are written and every image is loaded.
func (a *Action) Run(ctx context.Context, attempt step.Attempt) error {
	var batch extract.Batch
	defer batch.Close()
	err := a.timed(ctx, nil, func(ctx context.Context, _ func(fetch.Progress)) error {
		for _, item := range a.items {
			if item.layers != nil {
				attempt.Describe("extracting from "+item.name.String(), nil)
				if err := a.stage(ctx, &batch, item); err != nil {
					return cannotExtract(ctx, item.name.String(), err)
				}
			}
			if item.Load {
				if err := a.load(ctx, item, attempt); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := batch.Commit(); err != nil {
		return cannotExtract(ctx, "the images", err)
	}
	for _, item := range a.items {
		for i, from := range item.sources() {
			fmt.Fprintf(attempt.Stdout, "Extracted %s to %s.\n", from, item.Extract[from])
			for _, what := range item.selections[i].LeftOut {
				fmt.Fprintf(attempt.Stdout, "Left out %s.\n", what)
			}
		}
	}
	a.noteRun()
	if a.Step.When == settings.EveryBoot || a.Step.When == settings.EveryUpdate {
		return nil // it is sure to need the same layers again
	}
	return a.Store.dropLayers(a.Step.Name)
}

// noteRun keeps the images of a step that a boot can run again, for AsBefore.
func (a *Action) noteRun() {
	if a.Step.When != settings.EveryBoot && len(a.Step.RerunAfter) == 0 {
		return
	}
	images := map[string]*registry.Image{}
	for _, item := range a.items {
		images[recorded(item.name)] = item.image
	}
	_ = a.Store.noteRun(a.Step.Name, images) // without it, the tags are looked up again
}

var errTimeout = errors.New("the step's timeout has passed")

// timed does one part of the step within its timeout, and blames that on the obstacle if there is one.
func (a *Action) timed(ctx context.Context, progress func(fetch.Progress), work func(context.Context, func(fetch.Progress)) error) error {
	timeout := time.Duration(a.Step.Timeout)
	if timeout == 0 {
		return work(ctx, progress)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	var obstacle *failure.Error
	err := work(ctx, func(p fetch.Progress) {
		obstacle = p.Obstacle
		progress(p)
	})
	switch {
	case err == nil || !errors.Is(context.Cause(ctx), errTimeout):
		return err
	case obstacle != nil:
		return failure.New(obstacle.Code, obstacle.Advice, "at its timeout of %s: %s", timeout, obstacle)
	}
	return failure.New(failure.TimedOut, "Raise the step's timeout.", "it was ended at its timeout of %s", timeout)
}
