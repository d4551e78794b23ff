package command

import (
	"context"
	"os"
	"path/filepath"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/settings"
)

// CustomScript runs its step as Custom Script for Linux would.
type CustomScript struct {
	*Action
	// Logs has the paths that stdout and stderr in its folder lead to, by those names.
	Logs map[string]string
}

// isCustomScripts tells Custom Script's folder from that of a step with the same name.
func isCustomScripts(folder string) bool {
	_, err := os.Readlink(filepath.Join(folder, "stderr"))
	return err == nil && filepath.Base(folder) == settings.CustomScriptName
}

// Kind implements step.Action. The command is never ended, and never repeated.
func (CustomScript) Kind() plan.Kind {
	return plan.Kind{SplitsOutput: true, WhenInterrupted: failure.New(failure.Interrupted,
		`To go on after a reboot, exit with 194 instead of rebooting, or move to steps and "reboot". To run it again as it is, change timestamp.`,
		"a reboot or a crash cut the command off, and it is not repeated")}
}

// Unpack implements step.Unpacker. Each sequence number starts in an empty folder.
func (c CustomScript) Unpack(ctx context.Context, d plan.Decision, progress func(fetch.Progress)) error {
	if !d.Resumes {
		if err := c.Machine.RemoveTree(c.Dir); err != nil {
			return folderFailure(err)
		}
	}
	return c.Action.Unpack(ctx, d, progress)
}

// Run implements step.Action.
func (c CustomScript) Run(ctx context.Context, attempt step.Attempt) error {
	for name, log := range c.Logs {
		_ = os.Symlink(log, filepath.Join(c.Dir, name)) // unless a download or an earlier attempt has the name
	}
	command := host.Command{Script: []byte(c.Settings.CommandToExecute), Style: host.Line}
	if len(c.Settings.Script) > 0 {
		command = host.Command{Script: c.script(string(c.Settings.Script)), Style: host.Program}
	}
	command.Env = c.Env
	exit, err := c.execute(ctx, command, attempt)
	switch {
	case err != nil || exit.Code == 0:
		return err
	case exit.Code == settings.ExitReboot:
		return step.ErrRebootAndRerun
	case exit.Barred != "" && command.Style == host.Program:
		return failure.New(failure.CannotStart, "Name another place as workDir.", "the script cannot be run, as %s", exit.Barred)
	}
	return failure.New(failure.CommandFailed, c.advice(),
		"failed to execute command: command terminated with exit status=%d%s", exit.Code, c.diskFault(exit))
}
