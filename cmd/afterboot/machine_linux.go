package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/linux"
	"github.com/afterboot/afterboot/internal/runner"
	"github.com/afterboot/afterboot/internal/terminal"
)

// platform is what the commands that act on this machine share.
type platform struct {
	machine  host.Machine
	terminal *terminal.Terminal
}

func newPlatform() platform {
	return platform{machine: linux.New(os.Environ()), terminal: terminal.New(os.Stdout, os.Getenv)}
}

func (a *app) addMachineCommands(root *cobra.Command) {
	root.Example += `
  sudo afterboot apply settings.yaml
  sudo afterboot status --wait`
	addGroup(root, "machine", "On the VM, as root:",
		a.planCommand(), a.applyCommand(), a.statusCommand(), a.logsCommand(), a.signalCommand(), a.rerunCommand(),
		a.adoptCommand(), a.cleanCommand(), a.removeCommand(), a.earlyCommand())
	addGroup(root, "agent", "For the Azure guest agent:", a.agentCommands()...)
	root.AddCommand(a.runnerCommand())
}

// completeStep offers the steps of the latest settings, each with its state. Only root can read them.
func (a *app) completeStep(*cobra.Command, []string, string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	latest, _ := runner.Observe(a.machine) // the middle of a command line is no place for an error
	for r := &latest; r != nil && len(names) == 0; r = r.Earlier {
		for _, step := range r.Steps {
			names = append(names, cobra.CompletionWithDesc(step.Name, string(step.State)))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// exitForMachine returns the exit code of an error that has no status code.
func (a *app) exitForMachine(err error) exit {
	switch {
	case errors.Is(err, runner.ErrNoSuchStep):
		return exitUsage
	case errors.Is(err, runner.ErrNothingYet), errors.Is(err, runner.ErrNotSettled):
		return exitUnfinished
	case errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0:
		fmt.Fprintln(a.stderr, "This command needs root; try it with sudo.")
	}
	return exitFailure
}
