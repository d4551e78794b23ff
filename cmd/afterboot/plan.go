//go:build linux

package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/plan"
)

func (a *cli) planCommand() *cobra.Command {
	command := a.withJSON(&cobra.Command{
		Use:   "plan FILE",
		Short: "Show what these settings would run here, and why",
		Long: `Show what these settings would run on this machine, and why. The sources of unpinned
files are asked whether they have changed. Nothing is run, not even a check, and nothing is stored.`,
		Example: a.asRoot("plan settings.yaml --protected secrets.yaml"),
		Args:    cobra.ExactArgs(1),
	})
	protected := protectedFlag(command)
	command.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := readSettings(args[0], *protected)
		if err != nil {
			return err
		}
		forecasts, err := a.app.Preview(cmd.Context(), s)
		if err != nil {
			return err
		}
		if a.json {
			err = printJSON(a.stdout, map[string][]plan.Forecast{"steps": forecasts})
		} else {
			a.terminal.Plan(forecasts)
		}
		if err == nil && slices.ContainsFunc(forecasts, func(f plan.Forecast) bool { return f.Failure != nil }) {
			return exitFailure
		}
		return err
	}
	return command
}
