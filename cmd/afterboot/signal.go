//go:build linux

package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/step/wait"
)

func (a *cli) signalCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "signal STEP",
		Short: "Answer a wait step",
		Long: `Answer a wait step of the latest settings. An answer that comes before the step is reached
is kept for it, but not for newer settings. The first answer stands; repeating it is harmless.`,
		Example: a.asRoot("signal configured", `signal configured --fail "the disk layout is wrong"`),
		Args:    cobra.ExactArgs(1),
	}
	rejection := command.Flags().String("fail", "", "fail the step, with this `MESSAGE`")
	waitID := command.Flags().String("wait-id", "", "answer only the wait with this `ID`, as its notification gives it")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		answer := wait.Answer{Result: wait.Success}
		if cmd.Flags().Changed("fail") {
			answer = wait.Answer{Result: wait.Failure, Message: *rejection}
		}
		heard, err := a.app.Signal(cmd.Context(), args[0], *waitID, answer)
		if err != nil {
			return err
		}
		fmt.Fprintf(a.stdout, map[plan.Hearing]string{
			plan.HeardNow:   "Step %q has its answer.\n",
			plan.HeardEarly: "Step %q has not been reached; the answer is kept for it.\n",
			plan.HeardLate:  "Step %q has ended that way already.\n",
		}[heard], args[0])
		return nil
	}
	return command
}
