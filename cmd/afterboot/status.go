//go:build linux || windows

package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/report"
)

func (a *cli) statusCommand() *cobra.Command {
	command := a.withJSON(&cobra.Command{
		Use:   "status",
		Short: "Show how the latest settings stand",
		Long: `Show how the latest settings of a list stand, step by step.

Exit codes: 0 success, 1 failure, 2 the settings were refused, 3 not finished or not started.
With --all it is 0 if every list has succeeded, and otherwise the lowest of the others.`,
		Example: a.asRoot("status", "status --all", "status --name edr --wait && ./start-my-app"),
		Args:    cobra.NoArgs,
	})
	wait := command.Flags().BoolP("wait", "w", false, "wait for a final status, and for the steps of this boot")
	all := command.Flags().Bool(allFlag, false, "show every list")
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		if *all {
			return a.statusOfAll(cmd.Context(), *wait)
		}
		return a.status(cmd.Context(), *wait)
	}
	return command
}

func (a *cli) status(ctx context.Context, wait bool) error {
	if wait && a.absence() != "" {
		fmt.Fprintln(a.stderr, a.absence(), "Waiting for it to come.")
	}
	progress := a.progress()
	r, err := a.app.Watch(ctx, func(r report.Report) bool {
		done := !wait || r.Over() || a.waitsForCaller(r)
		if !done {
			progress.Update(r)
		}
		return done
	})
	progress.Clear()
	if err != nil && ctx.Err() == nil {
		return err
	}
	return conclude(a, r, exitForStatus(r, wait), func() {
		others := a.app.ObserveEach(a.app.Others())
		if r.State == report.Pending && len(others) > 0 {
			fmt.Fprintf(a.stdout, "No settings have been applied to the list %q.\n", r.List)
		} else {
			a.terminal.Report(r)
		}
		a.terminal.OtherLists(others)
	})
}

func (a *cli) statusOfAll(ctx context.Context, wait bool) error {
	const every = 500 * time.Millisecond
	if _, err := a.app.Machine.VMID(); err != nil { // as without the right to look
		return err
	}
	var reports []report.Report
	_ = poll.Until(ctx, every, 0, func() (bool, error) { // a signal only ends the wait
		reports = a.app.ObserveEach(a.app.Lists())
		goesOn := len(reports) == 0 || slices.ContainsFunc(reports, func(r report.Report) bool { return !r.Over() })
		return !wait || !goesOn || slices.ContainsFunc(reports, a.waitsForCaller), nil
	})
	return conclude(a, map[string][]report.Report{"lists": reports}, exitForAll(reports, wait), func() {
		if len(reports) == 0 {
			a.terminal.Report(report.Report{State: report.Pending})
		}
		a.terminal.Lists(reports)
	})
}

func exitForStatus(r report.Report, waited bool) exit {
	code := exitFor(r)
	if waited && r.BootStepsLeft && code == exitSuccess {
		return exitUnfinished
	}
	return code
}

// exitForAll puts a failure before a refusal, and that before a list which is not finished.
func exitForAll(reports []report.Report, waited bool) exit {
	if len(reports) == 0 {
		return exitUnfinished
	}
	for _, code := range []exit{exitFailure, exitUsage, exitUnfinished} {
		if slices.ContainsFunc(reports, func(r report.Report) bool { return exitForStatus(r, waited) == code }) {
			return code
		}
	}
	return exitSuccess
}
