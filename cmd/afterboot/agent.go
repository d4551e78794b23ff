//go:build linux || windows

package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/handler"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/runner"
)

func (a *cli) agentCommands() []*cobra.Command {
	command := func(name, short string, do func(*handler.Handler, context.Context) error) *cobra.Command {
		return &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			return handler.Do(cmd.Context(), a.app, version, do)
		}}
	}
	return []*cobra.Command{
		command("install", "Note that the extension has been unpacked", (*handler.Handler).Install),
		command("enable", "Hand the current settings to the runner", (*handler.Handler).Enable),
		command("disable", "Pause at the next step boundary", (*handler.Handler).Disable),
		command("update", "Keep the state through a change of version", (*handler.Handler).Update),
		command("uninstall", "Remove Afterboot and its state", (*handler.Handler).Uninstall),
	}
}

func (a *cli) runnerCommand() *cobra.Command {
	run := &cobra.Command{Use: host.RunnerCommand, Hidden: true, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		err := handler.Run(cmd.Context(), a.app, version)
		if errors.Is(err, runner.ErrStopped) {
			return exitUnfinished
		}
		return err
	}}
	// It outlasts SIGTERM, since its daemon would die of SIGPIPE, and ends when the daemon does.
	run.AddCommand(&cobra.Command{Use: host.LogCommand, Hidden: true, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		return output.Continue(a.app.Machine.HandedOver(), os.Stdin)
	}})
	run.AddCommand(&cobra.Command{Use: host.PollerCommand, Hidden: true, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		err := handler.Poll(cmd.Context(), a.app, version)
		if errors.Is(err, context.Canceled) {
			return exitUnfinished
		}
		return err
	}})
	run.AddCommand(a.timerCommand())
	return run
}
