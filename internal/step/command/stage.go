package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/settings"
)

const filesPart = "files"

func fileInputs(files []settings.File, digests []string) []string {
	var inputs []string
	for i, file := range files {
		inputs = append(inputs, fmt.Sprintf("%s/%s/%t", file.Name, digests[i], file.Extract))
	}
	slices.Sort(inputs)
	return inputs
}

func (a *Action) resolveFiles(ctx context.Context, recheck bool, progress func(fetch.Progress)) (err error) {
	a.files = nil
	for _, entry := range a.Step.Files {
		files, err := a.Fetcher.Expand(ctx, entry, recheck, progress)
		if err != nil {
			return err
		}
		for _, file := range files {
			// Settings can tell this only of the names that they give.
			if slices.ContainsFunc(a.files, func(other settings.File) bool { return other.Name == file.Name }) {
				return failure.New(failure.SettingsInvalid, "Give one of the entries a name.", "two of its files are named %q", file.Name)
			}
			a.files = append(a.files, file)
		}
	}
	a.digests, err = a.Fetcher.DigestAll(ctx, a.files, recheck, progress)
	return err
}

// PinnedInputs returns what a step's files add to its inputs, if their pins tell that.
func PinnedInputs(s settings.Step) (plan.Inputs, bool) {
	var pins []string
	for _, file := range s.Files {
		pins = append(pins, file.SHA256)
	}
	return plan.Inputs{filesPart: fileInputs(s.Files, pins)}, !slices.Contains(pins, "")
}

// Stage implements step.Action. The folder is touched only once every file is at hand and verified.
func (a *Action) Stage(ctx context.Context, emptying func() error, progress func(fetch.Progress)) error {
	var err error
	if a.user, err = a.Machine.LookupUser(a.Step.User); err != nil {
		return failure.New(failure.CannotStart, `Create the account in an earlier step, or add "waitFor": "cloud-init" if cloud-init creates it.`,
			"its user cannot be found: %v", err)
	}
	err = a.placeFiles(ctx, emptying, progress)
	if errors.Is(err, fetch.ErrEdited) { // the download that mends this is nobody else's to edit
		err = a.placeFiles(ctx, emptying, progress)
	}
	if err != nil {
		return err
	}
	return a.logIn(ctx, progress)
}

func (a *Action) placeFiles(ctx context.Context, emptying func() error, progress func(fetch.Progress)) error {
	if err := a.Fetcher.EnsureAll(ctx, a.files, a.digests, progress); err != nil {
		return err
	}
	if emptying != nil {
		if err := a.Machine.CanRemoveTree(a.Dir); err != nil { // a folder that stays costs the step nothing
			return folderFailure(err)
		}
		if err := emptying(); err != nil {
			return err
		}
	}
	var owner *fetch.Owner
	if !a.user.IsSelf() {
		owner = &fetch.Owner{UID: a.user.UID, GID: a.user.GID}
	}
	dir, err := a.openFolder(emptying != nil, owner)
	if err != nil {
		return folderFailure(err)
	}
	defer dir.Close()
	for i, file := range a.files {
		if _, err := a.Fetcher.Place(file, a.digests[i], dir, owner); err != nil {
			return err
		}
	}
	return nil
}

func folderFailure(err error) error {
	return failure.New(failure.CannotStart, cmp.Or(failure.DiskAdvice(err), "Free the folder, or name another place as workDir."),
		"its folder cannot be prepared: %v", err)
}

func (a *Action) openFolder(clean bool, owner *fetch.Owner) (*os.Root, error) {
	if clean {
		if err := a.Machine.RemoveTree(a.Dir); err != nil {
			return nil, err
		}
	}
	// Others may pass through the parent, to reach a folder of their own, but not list it.
	if err := durable.MkdirAll(filepath.Dir(a.Dir), 0o711); err != nil {
		return nil, err
	}
	if err := durable.MkdirAll(a.Dir, 0o700); err != nil {
		return nil, err
	}
	if owner != nil {
		if err := os.Lchown(a.Dir, owner.UID, owner.GID); err != nil {
			return nil, err
		}
	}
	return os.OpenRoot(a.Dir)
}
