//go:build linux || windows

package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/control"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/terminal"
)

func (a *cli) logsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "logs [STEP]",
		Short:   "Print what the steps printed",
		Long:    "Print the output of one step's latest run, or of every step's. Secrets show as [redacted].",
		Example: a.asRoot("logs driver", "logs -f"),
		Args:    cobra.MaximumNArgs(1),
	}
	follow := command.Flags().BoolP("follow", "f", false, "go on until the step, or the run, has ended")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		logs := control.Logs{Follow: *follow, Stdout: a.stdout, Stderr: a.stderr}
		if len(args) == 1 {
			logs.Step = args[0]
		} else {
			logs.Heading = func(step string) { fmt.Fprintf(a.stdout, "==> %s <==\n", step) }
		}
		err := a.app.PrintLogs(cmd.Context(), logs)
		if cmd.Context().Err() != nil {
			return exitUnfinished
		}
		return err
	}
	return command
}

const repeatForSecrets = "The protected settings are in memory only, so repeat this `afterboot apply` after the reboot."

// follow shows a request until it ends, or can no longer be watched.
func (a *cli) follow(ctx context.Context, id int) error {
	progress := a.progress()
	r, err := a.app.Follow(ctx, id, func(r report.Report) bool {
		progress.Update(r)
		return a.waitsForCaller(r) || a.isCalledByOwnStep()
	})
	progress.Clear()
	if err != nil && ctx.Err() == nil {
		return err
	}
	return conclude(a, r, exitFor(r), func() {
		switch {
		case r.State == report.Rebooting && r.SecretsInMemory:
			fmt.Fprintln(a.stdout, r.Headline(), repeatForSecrets)
		case r.State == report.Rebooting:
			fmt.Fprintln(a.stdout, r.Headline(), a.forList("Afterwards, see `afterboot status --wait`."))
		case r.State == report.Running && r.SecretsInMemory:
			fmt.Fprintln(a.stdout, "The run goes on in the background, as far as a reboot.", repeatForSecrets)
		case r.State == report.Running:
			fmt.Fprintln(a.stdout, a.forList("The run goes on in the background; see `afterboot status --wait`."))
		default:
			a.terminal.Outcome(r)
		}
	})
}

// progress tells a person of a run as it goes. A program gets only the last report.
func (a *cli) progress() *terminal.Progress {
	if a.json {
		return terminal.New(io.Discard).Progress()
	}
	return a.terminal.Progress()
}
