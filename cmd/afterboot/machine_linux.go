package main

import (
	"os"

	"github.com/spf13/cobra"
)

func (a *cli) addSystemCommands(root, _ *cobra.Command) {
	early := a.earlyCommand()
	early.GroupID = machineGroup
	root.AddCommand(early, a.podCommand())
}

func isAdministrator() bool { return os.Geteuid() == 0 }
