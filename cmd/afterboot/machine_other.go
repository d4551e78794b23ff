//go:build !linux && !windows

package main

import "github.com/spf13/cobra"

// platform is empty where steps cannot run. That keeps the runner, and with it the Azure and
// Kubernetes libraries, out of these builds.
type platform struct{}

func (a *cli) addMachineCommands(root *cobra.Command) { a.addAbsent(root) }

func (*cli) completeStep(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveNoFileComp
}

func (*cli) forList(message string) string { return message }

func (*cli) exitForMachine(error) exit { return exitFailure }
