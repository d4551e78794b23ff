//go:build linux || windows

package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/fact"
)

func (a *cli) factsCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:   "facts",
		Short: "Show what steps can ask about this machine",
		Long: `Show the facts that if, unless and braces can use, as they are now: those of the VM, its tags,
its system, and the outputs of the list's steps. If some cannot be read, it shows the rest and exits 1.`,
		Example: a.asRoot("facts", "facts --json"),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			values, unread := a.app.Facts(cmd.Context())
			code := exitSuccess
			if unread != nil {
				code = exitFailure
				defer fmt.Fprintln(a.stderr, "afterboot:", unread)
			}
			return conclude(a, map[string]fact.Values{"facts": values}, code, func() { a.terminal.Facts(values) })
		},
	})
}
