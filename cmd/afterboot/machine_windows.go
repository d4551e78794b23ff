package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/windows"
	"github.com/afterboot/afterboot/settings"
)

func (a *cli) addSystemCommands(root, run *cobra.Command) {
	root.AddCommand(a.absent("early", "is for Linux only: it rests on cloud-init, and on how the Linux guest agent gets its keys. Let the agent or a carrier start Afterboot."))
	run.AddCommand(&cobra.Command{Use: windows.ServiceCommand, Hidden: true, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		return windows.Serve(os.Environ())
	}})
}

func isAdministrator() bool { return windows.IsAdministrator() }

func asProcess(ctx context.Context, main func(context.Context) int) int {
	return windows.AsProcess(ctx, main)
}

// enter comes before each command. That which keeps a daemon's log is left out, since it may outlive Afterboot.
func enter(command *cobra.Command) (leave func(), err error) {
	leave = func() {}
	top := command
	for top.HasParent() && top.Parent().HasParent() {
		top = top.Parent()
	}
	usesHome := top.GroupID == machineGroup || top.GroupID == agentGroup || top.Name() == host.RunnerCommand
	if !usesHome || command.Name() == host.LogCommand || isForLinux(command) {
		return leave, nil
	}
	entered, err := windows.EnterHome(os.Environ())
	if err != nil {
		return leave, err
	}
	return entered, nil
}

// isForLinux finds a plan that needs nothing of this machine, and so no administrator.
func isForLinux(command *cobra.Command) bool {
	target := command.Flags().Lookup("os")
	return target != nil && target.Value.String() == string(settings.Linux)
}
