package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/settings"
)

// target is the value of --os: the system that settings are meant for. It is empty without that flag.
type target struct{ settings.OS }

func (t *target) Set(name string) error {
	t.OS = settings.OS(strings.ToLower(name))
	if t.OS != settings.Linux && t.OS != settings.Windows {
		return errors.New("it must be linux or windows")
	}
	return nil
}

func (t *target) String() string { return string(t.OS) }

func (*target) Type() string { return "SYSTEM" }

func (a *cli) withTarget(command *cobra.Command, usual string) *cobra.Command {
	command.Flags().Var(&a.target, "os", "the system that the settings are for, linux or windows; the default is "+usual)
	systems := []cobra.Completion{string(settings.Linux), string(settings.Windows)}
	_ = command.RegisterFlagCompletionFunc("os", cobra.FixedCompletions(systems, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return command
}
