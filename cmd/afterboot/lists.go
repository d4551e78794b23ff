//go:build linux

package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/listname"
)

const nameFlag = "name"

// withList adds --name to commands, which then act on that list.
func (a *cli) withList(commands ...*cobra.Command) []*cobra.Command {
	for _, command := range commands {
		command.Flags().String(nameFlag, "", "the `LIST` to act on, if not the default one")
		command.PreRunE = func(cmd *cobra.Command, _ []string) error {
			if err := a.chooseList(cmd); err != nil {
				fmt.Fprintln(a.stderr, "afterboot:", err)
				return exitUsage
			}
			return nil
		}
	}
	return commands
}

// chooseList takes the list that --name gives, or else that of the step which has called this command.
func (a *cli) chooseList(cmd *cobra.Command) error {
	text := cmp.Or(a.app.Machine.Env().Get(listname.Variable), string(listname.Default))
	if flag := cmd.Flags().Lookup(nameFlag); flag.Changed {
		text = flag.Value.String()
	}
	name, err := listname.Parse(text)
	if err != nil {
		return fmt.Errorf("%q: %w", text, err)
	}
	a.app = a.app.For(name)
	return nil
}
