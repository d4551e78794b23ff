//go:build linux

package main

import "github.com/spf13/cobra"

// extensionName is Publisher.Type, set when the package is built.
var extensionName = "Afterboot.Extensions.Afterboot"

func (a *cli) earlyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "early",
		Short: "Start on this VM's settings before the guest agent does",
		Long: `Fetch this extension's settings from the platform and start on them, without waiting for the
guest agent. It returns at once and goes on in the background. The agent's enable later joins
the run and reports it. It is for a cloud-init boothook or a unit, in an image that carries this binary.`,
		Example: `  afterboot early
  afterboot early --extension Contoso.Platform.Afterboot --hold-kubelet`,
		Args: cobra.NoArgs,
	}
	extension := command.Flags().String("extension", extensionName, "the `NAME` under which Afterboot was published, as Publisher.Type")
	holdKubelet := command.Flags().Bool("hold-kubelet", false, "keep the kubelet from starting until this VM's first settings decide")
	command.RunE = func(*cobra.Command, []string) error {
		return a.app.Early(*extension, *holdKubelet)
	}
	return command
}
