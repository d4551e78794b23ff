package command

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/settings"
)

// Probe implements step.Scripted. A probe needs the step's present files and all that its scripts wrote. If
// the folder lacks those files, the probe gets a stand-in for it, since the step may well not run.
func (a *Action) Probe(ctx context.Context, probe step.Probe, folderFits bool, attempt step.Attempt) error {
	dir, err := a.openFolder(a.Dir)
	if err != nil {
		return folderFailure(err)
	}
	defer dir.Close()
	c := host.Command{Script: a.script(probe.Script), Style: host.Probe}
	if ready := a.unpacked || (folderFits && a.hasFiles(dir)); !ready {
		defer a.Machine.RemoveTree(a.scratchDir()) //nolint:errcheck // the next stand-in tries again
		if c.StandIn, err = a.makeStandIn(ctx, dir); err != nil {
			return err
		}
	}
	exit, err := a.execute(ctx, c, attempt)
	if err != nil || exit.Code == 0 {
		return err
	}
	return failure.New(failure.CheckFailed, a.advice(), "it ran, but then its %s %s", probe.Key, describe(exit))
}

// hasFiles reports whether the files that were put into the folder are still there.
func (a *Action) hasFiles(dir *os.Root) bool {
	if placed := readInventory(a.Dir); placed != nil {
		return placed.complete(dir)
	}
	entries, _ := fs.ReadDir(dir.FS(), ".")
	return !slices.ContainsFunc(a.files, func(file settings.File) bool {
		if file.Extract {
			return len(entries) == 0
		}
		_, found := stampOf(dir, file.Name)
		return !found
	})
}

// scratchName is the folder, beside those of the steps, in which a stand-in is made.
const scratchName = ".stand-in"

func (a *Action) scratchDir() string { return filepath.Join(filepath.Dir(a.Dir), scratchName) }

// makeStandIn makes a folder with the step's present files, and with links to what scripts wrote into its own.
func (a *Action) makeStandIn(ctx context.Context, own *os.Root) (*host.StandIn, error) {
	name, scratch := filepath.Base(a.Dir), a.scratchDir()
	standIn := &host.StandIn{Dir: filepath.Join(scratch, "new", name), Beside: filepath.Join(scratch, "old")}
	behind := filepath.Join(standIn.Beside, name)
	err := errors.Join(a.Machine.RemoveTree(scratch), durable.MkdirAll(standIn.Beside, 0o711), os.Symlink(a.Dir, behind))
	if err != nil {
		return nil, folderFailure(err)
	}
	dir, err := a.openFolder(standIn.Dir)
	if err != nil {
		return nil, folderFailure(err)
	}
	defer dir.Close()
	if _, err := a.place(ctx, dir, func(fetch.Progress) {}); err != nil {
		return nil, err
	}
	links := linker{from: own, to: dir, target: behind, placed: readInventory(a.Dir)}
	if err := links.add("."); err != nil {
		return nil, folderFailure(err)
	}
	return standIn, nil
}

// linker gives a stand-in links to what only the step's own folder has, but for its outdated downloads.
type linker struct {
	from, to *os.Root
	target   string // the path at which the links find from
	placed   inventory
}

func (l linker) add(folder string) error {
	entries, err := fs.ReadDir(l.from.FS(), folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		switch present, taken := stampOf(l.to, name); {
		case taken && present.Type.IsDir() && entry.IsDir():
			err = l.add(name)
		case !taken && (entry.IsDir() || !l.placed.untouched(l.from, name)):
			err = l.to.Symlink(filepath.Join(l.target, name), name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
