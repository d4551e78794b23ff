//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/origin"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
)

func (a *cli) applyCommand() *cobra.Command {
	command := a.withJSON(&cobra.Command{
		Use:   "apply FILE",
		Short: "Run settings here, with no guest agent",
		Long: `Run settings on this machine and show the progress. The steps run in the background, so
Ctrl-C only stops watching. Afterboot keeps its own copy of files that hold no secret. Leave any other
as it is, since it is read again after a reboot. With ` + a.words.ServiceManager + ` the run then resumes by itself;
without, repeat this command.

Called by a carrier (cloud-init, Custom Script or Run Command), it cannot stay for the result through
a reboot, a wait for the carrier itself, or the end of the carrier's time. It then hands over, and
exits 3 while the run goes on. Settings that are certain to need that are refused.
With --detach they run, and a hand-over exits 0.`,
		Example: a.asRoot("apply settings.yaml", "apply settings.json --protected secrets.json --json") + `
  afterboot apply settings.yaml --carrier extension --detach --hand-over-after 25m`,
		Args: cobra.ExactArgs(1),
	})
	protected, findCarrier := protectedFlag(command), a.carrierFlags(command)
	detach := command.Flags().Bool("detach", false, "let a carrier have exit code 0 when the run goes on without it")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		carrier, err := findCarrier()
		if err != nil {
			return err
		}
		var id int
		files, err := origin.NewFiles(cmd.Context(), args[0], *protected)
		if err == nil {
			id, err = a.submit(cmd.Context(), request.Request{Files: files, Carrier: carrier, Env: a.app.Machine.Env()}, *detach)
		}
		switch {
		case carrier != nil && err != nil:
			return a.refuseCarrier(err)
		case carrier != nil:
			return a.carry(cmd.Context(), id, *carrier, *detach)
		case err != nil:
			return a.refuse(err)
		}
		return a.follow(cmd.Context(), id)
	}
	return command
}

func (a *cli) submit(ctx context.Context, req request.Request, detach bool) (id int, err error) {
	if req.Carrier != nil && !detach {
		if refusal := a.app.RefuseHandOver(ctx, req); refusal != nil {
			return 0, refusal
		}
	}
	return a.app.Submit(ctx, req)
}

func (a *cli) rerunCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:   "rerun STEP",
		Short: "Run one step again",
		Long: `Run one step of the settings in force again, whatever its check says, with its files looked
at anew. Steps that name it in rerunAfter follow, as do those that its failure kept from running.`,
		Example: a.asRoot("rerun driver"),
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := a.app.Rerun(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.follow(cmd.Context(), id)
		},
	})
}

// refuse gives a program that asked for JSON a report even when nothing was started.
func (a *cli) refuse(err error) error {
	if a.json {
		return errors.Join(err, printJSON(a.stdout, report.OfError(err)))
	}
	return err
}

// follow shows a request until it ends, or can no longer be watched.
func (a *cli) follow(ctx context.Context, id int) error {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	progress := a.terminal.Progress()
	r, err := a.app.Follow(ctx, id, func(r report.Report) {
		if !a.json {
			progress.Update(r)
		}
		if a.waitsForCaller(r) {
			leave()
		}
	})
	if !a.json {
		progress.Clear()
	}
	switch {
	case err != nil && ctx.Err() == nil:
		return err
	case a.json:
		if err := printJSON(a.stdout, r); err != nil {
			return err
		}
	case r.State == report.Rebooting:
		fmt.Fprintln(a.stdout, r.Headline(), "Afterwards, see `afterboot status --wait`.")
	case r.State == report.Running:
		fmt.Fprintln(a.stdout, "The run goes on in the background; see `afterboot status --wait`.")
	default:
		a.terminal.Outcome(r)
	}
	return exitFor(r)
}

func (a *cli) cleanCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "clean",
		Short: "Forget all that has run, to prepare an image",
		Long: `Remove the checkpoint, the downloads, the steps' folders and their logs. What the steps did
stays, and all of them run again with the next settings.`,
		Example: a.asRoot("clean && ") + a.words.AsAdministrator + " " + a.words.Deprovision,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if err := a.app.Clean(); err != nil {
				return err
			}
			fmt.Fprintln(a.stdout, "Removed the checkpoint, downloads and logs. Every step will run again.")
			return nil
		},
	}
}

func (a *cli) removeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove",
		Short: "Take Afterboot off a machine that has no extension",
		Long: `End a run, lift a node's hold, and remove the unit, the program, the state and the logs.
What the steps did stays. Where Afterboot is an extension, remove that instead.`,
		Example: a.asRoot("remove"),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.app.Uninstall(cmd.Context()); err != nil {
				return err
			}
			fmt.Fprintln(a.stdout, "Removed Afterboot, its state and its logs. What the steps did stays.")
			return nil
		},
	}
}
