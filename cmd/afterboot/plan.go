package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/terminal"
	"github.com/afterboot/afterboot/settings"
)

// outlineCommand is plan, in a build that runs no steps.
func (a *cli) outlineCommand() *cobra.Command {
	var given fact.Flag
	return a.withPlanFlags(&given, "linux", &cobra.Command{
		Use:     "plan FILE",
		Short:   "Show what these settings would run on a new machine",
		Example: "  afterboot plan settings.yaml --os windows --fact vm.size=Standard_NC6s_v3",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.outline(cmd.Context(), args[0], given.Values) },
	})
}

func (a *cli) withPlanFlags(given *fact.Flag, usual string, command *cobra.Command) *cobra.Command {
	command.Flags().Var(given, "fact", "suppose a fact or an output to have this value; may be repeated")
	return a.withJSON(a.withTarget(a.withProtected(command), usual))
}

// outline plans for a system that this machine does not have. It looks at no state, and asks no server.
func (a *cli) outline(ctx context.Context, file string, given fact.Values) error {
	s, _, _, err := a.validate(ctx, file)
	if err != nil {
		return a.refuseSettings(file, err)
	}
	if s.StepsFrom != nil {
		return a.refuseSettings(file, failure.New(failure.SettingsInvalid, "Name a copy of that list in place of the settings.",
			"the steps come from %s, which a plan for another system does not fetch", s.StepsFrom.Name))
	}
	steps := s.Steps
	if s.IsCustomScript() {
		steps = []settings.Step{s.CustomScriptStep()}
	}
	forecasts := plan.Outline(steps, given.With(fact.Values{fact.OSType: string(s.OS())}))
	return a.showPlan(forecasts, fmt.Sprintf("This is for a new %s machine. No file was looked up, and --fact gives its other facts.\n", s.OS()))
}

func (a *cli) showPlan(forecasts []plan.Forecast, note string) error {
	code := exitSuccess
	if slices.ContainsFunc(forecasts, func(f plan.Forecast) bool { return f.Failure != nil }) {
		code = exitFailure
	}
	return conclude(a, map[string][]plan.Forecast{"steps": forecasts}, code, func() {
		terminal.New(os.Stdout).Plan(forecasts)
		fmt.Fprint(a.stdout, note)
	})
}
