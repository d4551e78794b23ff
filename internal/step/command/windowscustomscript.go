package command

import (
	"context"
	"os"
	"path/filepath"
	"strconv"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/settings"
)

// downloadsParent lies among the steps' folders, under a name that no step can have.
const downloadsParent = "_" + settings.CustomScriptName

// WindowsCustomScript runs its step as Custom Script for Windows would.
//
// Each command starts in a folder with the next number. The one before may be in use, and then cannot be emptied.
type WindowsCustomScript struct {
	*Action
	downloads string // the parent of the numbered folders
}

// NewWindowsCustomScript moves an action to the folder of the latest command.
func NewWindowsCustomScript(a *Action) WindowsCustomScript {
	c := WindowsCustomScript{Action: a, downloads: filepath.Join(filepath.Dir(a.Dir), downloadsParent, "Downloads")}
	c.moveTo(max(c.latest(), 0))
	return c
}

func (c WindowsCustomScript) moveTo(number int) {
	c.Dir = filepath.Join(c.downloads, strconv.Itoa(number))
}

// latest returns the highest number that a folder has, or -1.
func (c WindowsCustomScript) latest() int {
	highest := -1
	entries, _ := os.ReadDir(c.downloads) // there is none before the first command
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil {
			highest = max(highest, number)
		}
	}
	return highest
}

// Kind implements step.Action.
func (WindowsCustomScript) Kind() plan.Kind { return CustomScript{}.Kind() }

// Unpack implements step.Unpacker.
func (c WindowsCustomScript) Unpack(ctx context.Context, d plan.Decision, progress func(fetch.Progress)) error {
	if !d.Resumes {
		c.moveTo(c.latest() + 1)
		earlier, _ := os.ReadDir(c.downloads)
		for _, entry := range earlier {
			_ = c.Machine.RemoveTree(filepath.Join(c.downloads, entry.Name())) // what is in use is left for the next command
		}
	}
	return c.Action.Unpack(ctx, d, progress)
}

// Run implements step.Action. As in Custom Script, an installer's 3010 is a failure.
func (c WindowsCustomScript) Run(ctx context.Context, attempt step.Attempt) error {
	exit, err := c.execute(ctx, host.Command{Script: []byte(c.Settings.CommandToExecute), Style: host.Line, Env: c.Env}, attempt)
	switch {
	case err != nil || exit.Code == 0:
		return err
	case exit.Code == settings.ExitReboot:
		return step.ErrRebootAndRerun
	}
	code := int32(exit.Code) //nolint:gosec // Custom Script shows the 32 bits with a sign
	return failure.New(failure.CommandFailed, c.advice(), "it returned a non-zero exit code of: '%d'%s", code, c.diskFault(exit))
}
