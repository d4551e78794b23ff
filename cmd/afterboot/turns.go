//go:build linux || windows

package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/turn"
	"github.com/afterboot/afterboot/settings"
)

func (a *cli) turnsCommand() *cobra.Command {
	command := a.withJSON(a.withProtected(&cobra.Command{
		Use:   "turns [FILE]",
		Short: "List the machines that have a turn at an update, or free one",
		Long: `List the holders in the store that rollout names, in the settings in force or else in FILE.
Without FILE it also lists the stores of this machine's other lists, in which a reboot takes a turn.
A store is reached with this machine's managed identity or its kubelet's credential.

A failed or silent holder stops only the change that it was applying, so a fix needs no release.
Release one to let that same change go on.`,
		Example: a.asRoot("turns", "turns --release gpu-pool_3", "turns settings.yaml --json"),
		Args:    cobra.MaximumNArgs(1),
	}))
	release := command.Flags().String("release", "", "free this list's turns on the `VM` with this name or id")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("release") && *release == "" {
			return fmt.Errorf("%w: --release needs a name or an id", turn.ErrNoSuchHolder)
		}
		given, err := a.settingsIn(cmd.Context(), args)
		if err != nil {
			return err
		}
		roll, err := a.app.Turns(cmd.Context(), given, *release)
		if err != nil {
			return err
		}
		for _, each := range roll.All() {
			if each.Released != nil && each.Released.State == turn.Live {
				a.warn([]string{each.Released.Name + " is at work and goes on, so one machine more than maxUnavailable may be out of service"})
				break
			}
		}
		return conclude(a, roll, exitSuccess, func() { a.terminal.Turns(roll) })
	}
	return command
}

// settingsIn reads the file that the arguments name, and returns nil if there is none.
func (a *cli) settingsIn(ctx context.Context, args []string) (*settings.Settings, error) {
	if len(args) == 0 {
		return nil, nil //nolint:nilnil // which stands for the settings in force
	}
	sections, err := a.readSections(ctx, args[0], a.app.Machine.OS())
	if err != nil {
		return nil, err
	}
	return settings.Parse(sections)
}
