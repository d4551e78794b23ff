//go:build linux || windows

package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/report"
)

func (a *cli) checkCommand() *cobra.Command {
	command := a.withJSON(&cobra.Command{
		Use:   "check",
		Short: "Look for drift",
		Long: `Run the verify and the check of each finished step, and compare what write and packages have
put in place. With --repair, steps that have drifted run again, with those that follow from them.

It exits 1 if there is drift left, and 3 if a step could not be checked or a run is not finished.`,
		Example: a.asRoot("check", "check --repair"),
		Args:    cobra.NoArgs,
	})
	repair := command.Flags().Bool("repair", false, "run the steps that have drifted")
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		if *repair {
			return a.check(cmd.Context(), lifecycle.RepairDrift)
		}
		return a.check(cmd.Context(), lifecycle.ReportDrift)
	}
	return command
}

func (a *cli) check(ctx context.Context, inspection lifecycle.Inspection) error {
	if a.isCalledByOwnStep() { // which it would wait for
		return lifecycle.ErrNotAtRest
	}
	id, repairs, err := a.app.Inspect(ctx, inspection)
	if ctx.Err() != nil {
		return exitUnfinished
	} else if err != nil {
		return err
	}
	progress := a.progress()
	r, err := a.app.Follow(ctx, id, func(r report.Report) bool {
		if repairs {
			progress.Update(r)
		}
		return false
	})
	progress.Clear()
	if err != nil && ctx.Err() == nil {
		return err
	}
	return conclude(a, r, exitForCheck(r), func() { a.terminal.Drift(r, repairs) })
}

func exitForCheck(r report.Report) exit {
	switch {
	case r.State != report.Succeeded:
		return exitFor(r)
	case len(r.Drift()) > 0:
		return exitFailure
	case slices.ContainsFunc(r.Steps, func(step report.Step) bool { return step.Unchecked != nil }):
		return exitUnfinished
	}
	return exitSuccess
}

// timerCommand is what a list's timer runs.
func (a *cli) timerCommand() *cobra.Command {
	return a.withList(&cobra.Command{Use: host.CheckCommand, Hidden: true, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		return a.app.TimerFired(cmd.Context())
	}})[0]
}
