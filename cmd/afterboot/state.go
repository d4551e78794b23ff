//go:build linux || windows

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/control"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/listname"
)

func (a *cli) adoptCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "adopt",
		Short: "Keep the state that came with a backup",
		Long: `On a VM that was made from another's backup, take that VM's record of steps for this one's own.
Finished steps stay finished, and a run that stopped with StateRestored goes on. To start afresh, use clean.`,
		Example: a.asRoot("adopt"),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			id, err := a.app.Adopt(cmd.Context())
			if err != nil {
				return err
			}
			fmt.Fprintln(a.stdout, "Adopted the state. Finished steps stay finished.")
			if id == 0 {
				return nil
			}
			return a.follow(cmd.Context(), id)
		},
	}
}

func (a *cli) cleanCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "clean",
		Short: "Forget all that has run, to prepare an image",
		Long: `Remove the checkpoint, the downloads, the steps' folders and their logs. What the steps did
stays, and all of them run again with the next settings. A machine with named lists needs --name or --all.`,
		Example: a.asRoot("clean --all && ") + a.words.AsAdministrator + a.words.Deprovision,
		Args:    cobra.NoArgs,
	}
	all := command.Flags().Bool(allFlag, false, "clean every list")
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		clean := a.app.Clean
		if *all {
			clean = a.app.CleanAll
		} else if !cmd.Flags().Changed(nameFlag) && len(a.app.Others()) > 0 {
			return a.askWhichList("--name LIST, or --all")
		} else if absence := a.absence(); absence != "" {
			fmt.Fprintln(a.stderr, absence)
			return exitUsage
		}
		if err := clean(cmd.Context()); err != nil {
			return err
		}
		fmt.Fprintln(a.stdout, "Removed the checkpoint, downloads and logs. Every step will run again.")
		return nil
	}
	return command
}

func (a *cli) removeCommand() *cobra.Command {
	var skipUndo bool
	command := &cobra.Command{
		Use:   "remove",
		Short: "Take a list off this machine, and Afterboot with the last",
		Long: `End a list's run, undo its steps, lift its hold on a node, give its turn back, and remove its state
and its logs. The last list takes the unit and the program with it. What a step without undo did stays.
If an undo fails, the list stays for another try. For the list of the Afterboot extension, remove the extension instead.`,
		Example: a.asRoot("remove", "remove --name edr"),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			carrier, err := a.app.Machine.FindCarrier("")
			if err != nil {
				return err
			}
			ctx, leave := a.app.Attach(cmd.Context(), carrier)
			defer leave()
			return a.remove(ctx, carrier, cmd.Flags().Changed(nameFlag) || a.app.Place.Name != listname.Default, skipUndo)
		},
	}
	command.Flags().BoolVar(&skipUndo, "skip-undo", false, "run no step's undo")
	return command
}

// listIsStillHere begins the last line of a removal that can be repeated.
const listIsStillHere = "The list is still here."

// remove succeeds for a named list that is not there, since a carrier may call it twice, or after a refusal.
func (a *cli) remove(ctx context.Context, carrier *host.Carrier, isNamed, skipUndo bool) error {
	list := a.app.Place
	existed := list.Exists()
	if !existed && !isNamed && len(a.app.Others()) > 0 {
		return a.askWhichList("--name LIST")
	}
	uninstall := a.app.Uninstall
	if carrier.IsApplication() { // whose manager forgets the application, whatever the result
		uninstall = a.app.UninstallForLastTime
	}
	stays := "stays."
	if skipUndo {
		uninstall = a.app.UninstallWithoutUndo
	} else if len(a.app.StillToUndo()) > 0 {
		stays = "stays, but for what their undo has taken back."
	}
	if err := uninstall(ctx); errors.Is(err, control.ErrNotUndone) {
		_ = a.explain(err) // its code may be that of a run
		fmt.Fprintln(a.stderr, a.forList(listIsStillHere+" Repeat `afterboot remove`, or give it --skip-undo."))
		return exitFailure
	} else if err != nil {
		return err
	}
	switch others := a.app.Others(); {
	case len(others) == 0:
		fmt.Fprintln(a.stdout, "Removed Afterboot, its state and its logs. What the steps did", stays)
	case existed:
		fmt.Fprintf(a.stdout, "Removed the list %q, its state and its logs. What its steps did %s Afterboot stays for %s.\n", list.Name, stays, inWords(others))
	default:
		fmt.Fprintf(a.stdout, "There is no list %q. Afterboot stays for %s.\n", list.Name, inWords(others))
	}
	return nil
}
