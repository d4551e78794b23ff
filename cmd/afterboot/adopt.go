//go:build linux

package main

import (
	"fmt"

	"github.com/spf13/cobra"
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
