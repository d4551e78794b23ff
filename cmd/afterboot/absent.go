package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// machineCommands names the commands that can only act on a machine.
var machineCommands = []string{
	"apply", "status", "logs", "signal", "rerun", "check", "facts", "turns", "adopt", "clean", "remove", "early",
	"install", "enable", "disable", "update", "uninstall",
}

// addAbsent stands in for those commands on other systems: help leaves them out, and each says why it cannot run.
func (a *cli) addAbsent(root *cobra.Command) {
	root.Long += "\n\nThis build checks and renders settings, and shows a fleet. The commands that run steps need Linux or Windows."
	outline := a.outlineCommand()
	outline.GroupID = anywhere
	root.AddCommand(outline)
	for _, name := range machineCommands {
		root.AddCommand(a.absent(name, "needs Linux or Windows: run it on the VM. Here, validate, render, plan, schema and fleet work."))
	}
}

// absent returns a command that only says why it cannot run here.
func (a *cli) absent(name, reason string) *cobra.Command {
	why := fmt.Sprintf("`afterboot %s` %s", name, reason)
	return &cobra.Command{
		Use: name, Long: why, Hidden: true, DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			fmt.Fprintln(a.stderr, why)
			return exitUsage
		},
	}
}
