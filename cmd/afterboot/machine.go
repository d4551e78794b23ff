//go:build linux || windows

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/app"
	"github.com/afterboot/afterboot/internal/control"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/internal/terminal"
	"github.com/afterboot/afterboot/internal/turn"
)

// The groups of commands that act on this machine.
const (
	machineGroup = "machine"
	agentGroup   = "agent"
)

// platform is what the commands that act on this machine share.
type platform struct {
	app      app.App
	words    host.Words
	terminal *terminal.Terminal
}

// asRoot returns an example for the help, with one line for each of these commands.
func (p platform) asRoot(commands ...string) string {
	prefix := "  " + p.words.AsAdministrator + "afterboot "
	return prefix + strings.Join(commands, "\n"+prefix)
}

func (a *cli) addMachineCommands(root *cobra.Command) {
	a.app = app.New(os.Environ())
	a.app.Version = version
	a.words = a.app.Machine.Words()
	a.terminal = terminal.New(os.Stdout)
	root.Example += "\n" + a.asRoot("apply settings.yaml", "status --wait")
	forOneList := a.withList(a.planCommand(), a.applyCommand(), a.statusCommand(), a.logsCommand(), a.signalCommand(), a.rerunCommand(),
		a.checkCommand(), a.factsCommand(), a.turnsCommand(), a.adoptCommand(), a.cleanCommand(), a.removeCommand())
	addGroup(root, machineGroup, "On the VM, as "+a.words.Administrator+":", forOneList...)
	addGroup(root, agentGroup, "For the Azure guest agent:", a.agentCommands()...)
	run := a.runnerCommand()
	root.AddCommand(run)
	a.addSystemCommands(root, run)
}

// completeStep offers the steps of the latest settings, each with its state. Only root can read them.
func (a *cli) completeStep(cmd *cobra.Command, _ []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	_ = a.chooseList(cmd) // the middle of a command line is no place for an error
	latest, _ := a.app.Observe()
	for r := &latest; r != nil && len(names) == 0; r = r.Earlier {
		for _, step := range r.Steps {
			names = append(names, cobra.CompletionWithDesc(step.Name, string(step.State)))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// exitForMachine returns the exit code of an error that has no status code.
func (a *cli) exitForMachine(err error) exit {
	switch {
	case errors.Is(err, lifecycle.ErrNoSuchStep), errors.Is(err, turn.ErrNoSuchHolder), errors.Is(err, control.ErrNoRollout):
		return exitUsage
	case errors.Is(err, store.ErrNone) && a.absence() != "":
		fmt.Fprintln(a.stderr, a.absence())
		return exitUnfinished
	case errors.Is(err, store.ErrNone), errors.Is(err, control.ErrNotSettled), errors.Is(err, lifecycle.ErrNotAtRest):
		return exitUnfinished
	case errors.Is(err, fs.ErrPermission) && !isAdministrator():
		fmt.Fprintln(a.stderr, "This command needs "+a.words.BecomeAdministrator+".")
	}
	return exitFailure
}
