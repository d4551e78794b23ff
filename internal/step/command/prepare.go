package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/afterboot/afterboot/internal/archive"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/settings"
)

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
	fold := a.Settings.OS().Fold
	for _, entry := range a.Step.Files {
		files, err := a.Fetcher.Expand(ctx, entry, recheck, progress)
		if err != nil {
			return err
		}
		for _, file := range files {
			// Settings can tell this only of the names that they give.
			if slices.ContainsFunc(a.files, func(other settings.File) bool { return fold(other.Name) == fold(file.Name) }) {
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
	return plan.Inputs{plan.FilesPart: fileInputs(s.Files, pins)}, !slices.Contains(pins, "")
}

// Prepare implements step.Action. When it returns, every file is in the cache and verified.
func (a *Action) Prepare(ctx context.Context, progress func(fetch.Progress)) error {
	var err error
	if a.user, err = a.Machine.LookupUser(a.Step.User); err != nil {
		return failure.New(failure.CannotStart, `Create the account in an earlier step, or add "waitFor": "cloud-init" if cloud-init creates it.`,
			"its user cannot be found: %v", err)
	}
	if err := a.Fetcher.EnsureAll(ctx, a.files, a.digests, progress); err != nil {
		return err
	}
	return a.logIn(ctx, progress)
}

// place puts the step's files into a folder. It returns the names of all that it made there, also with an error.
func (a *Action) place(ctx context.Context, dir *os.Root, progress func(fetch.Progress)) (made []string, err error) {
	var owner *archive.Owner
	if !a.user.IsSelf() {
		owner = &archive.Owner{UID: a.user.UID, GID: a.user.GID}
	}
	for i, file := range a.files {
		names, err := a.Fetcher.Place(file, a.digests[i], dir, owner)
		made = append(made, names...)
		if errors.Is(err, fetch.ErrEdited) { // the download that mends this is nobody else's to edit
			if err := a.Fetcher.Ensure(ctx, file, a.digests[i], progress); err != nil {
				return made, err
			}
			names, err = a.Fetcher.Place(file, a.digests[i], dir, owner)
			made = append(made, names...)
		}
		if err != nil {
			return made, err
		}
	}
	return made, nil
}
