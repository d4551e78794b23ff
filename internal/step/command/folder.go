package command

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/plan"
)

// Unpack implements step.Unpacker. It takes out what it put there before, and leaves all that scripts wrote.
func (a *Action) Unpack(ctx context.Context, d plan.Decision, progress func(fetch.Progress)) error {
	if a.unpacked { // for a probe, just now
		return nil
	}
	dir, err := a.openFolder(a.Dir)
	if err != nil {
		return folderFailure(err)
	}
	defer dir.Close()
	before := readInventory(a.Dir)
	inUse := before.takeOut(dir)
	if d.NewUser || !a.user.IsSelf() { // otherwise they keep the owner that a script may have given them
		for _, name := range append(inUse, ".") {
			if err := dir.Lchown(name, a.user.UID, a.user.GID); err != nil {
				return folderFailure(err)
			}
		}
	}
	made, err := a.place(ctx, dir, progress)
	if len(before)+len(made) > 0 {
		_ = durable.WriteNote(inventoryFile(a.Dir), takeInventory(dir, append(inUse, made...))) // the flush after the step's work covers it
	}
	a.unpacked = err == nil
	return err
}

// hasUntouchedFiles reports whether all that was last put into the step's folder is there as it was.
func (a *Action) hasUntouchedFiles() bool {
	dir, err := os.OpenRoot(a.Dir)
	if err != nil {
		return false
	}
	defer dir.Close()
	placed := readInventory(a.Dir)
	for name := range placed {
		if !placed.untouched(dir, name) {
			return false
		}
	}
	return len(placed) > 0
}

// Vacate takes all that is Afterboot's out of the steps' folders under parent, and removes each folder that is then empty.
// Custom Script's folder goes whole, as it would with the next command.
func Vacate(m host.Files, parent string) error {
	entries, _ := os.ReadDir(parent)
	var err error
	for _, entry := range entries {
		folder := filepath.Join(parent, entry.Name())
		switch {
		case isCustomScripts(folder) || entry.Name() == downloadsParent || entry.Name() == scratchName:
			err = errors.Join(err, m.RemoveTree(folder))
		case entry.IsDir():
			err = errors.Join(err, vacateFolder(m, folder))
		}
	}
	_ = os.Remove(parent) // unless something is left
	return err
}

func vacateFolder(m host.Files, folder string) error {
	dir, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	readInventory(folder).takeOut(dir)
	scripts, _ := fs.Glob(dir.FS(), host.ScriptFiles) // the pattern is valid
	dir.Close()                                       // some systems delete no folder that is open
	for _, name := range scripts {
		err = errors.Join(err, m.RemoveTree(filepath.Join(folder, name)))
	}
	_ = os.Remove(folder) // unless a script wrote something there
	return errors.Join(err, m.RemoveTree(inventoryFile(folder)))
}

// openFolder opens a folder. If there is none, it makes one for the step's user.
func (a *Action) openFolder(path string) (*os.Root, error) {
	// Others may pass through the parent, to reach a folder of their own, but not list it.
	// This comes first, since on Windows it refuses a parent that a user has prepared.
	if err := durable.MkdirAll(filepath.Dir(path), 0o711); err != nil {
		return nil, err
	}
	if dir, err := os.OpenRoot(path); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	// The flush that follows the step's work covers the folder too.
	if err := durable.MkdirUnsynced(path, 0o700); err != nil {
		return nil, err
	}
	if !a.user.IsSelf() {
		if err := os.Lchown(path, a.user.UID, a.user.GID); err != nil {
			return nil, err
		}
	}
	return os.OpenRoot(path)
}

func folderFailure(err error) error {
	return failure.New(failure.CannotStart, cmp.Or(failure.DiskAdvice(err), "Free the folder, or name another place as workDir."),
		"its folder cannot be prepared: %v", err)
}
