//go:build linux || windows

package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/origin"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/step/wait"
)

func (a *cli) applyCommand() *cobra.Command {
	command := a.withJSON(&cobra.Command{
		Use:   "apply FILE",
		Short: "Run settings here, with no guest agent",
		Long: `Run settings on this machine and show the progress. The steps run in the background, so
Ctrl-C only stops watching. Afterboot keeps its own copy of files that hold no secret. Leave any other
as it is, since it is read again after a reboot. With ` + a.words.ServiceManager + ` the run then resumes by itself;
without, repeat this command. With --name the settings get a list of their own, beside any others.

With --protected - the secrets are in no file. They are kept encrypted to the guest agent's certificate.
If there is none they are kept in memory, and a reboot takes them until this command is repeated.

Called by a carrier (cloud-init, Custom Script or Run Command), it cannot stay for the result through
a reboot, a wait for the carrier itself, or the end of the carrier's time. It then hands over, and
exits 3 while the run goes on. Settings that are certain to need that are refused.
With --detach they run, and a hand-over exits 0.

A VM Application or a pod calls again after a reboot. Under those it stays until the machine goes down,
and the next call gets the result.`,
		Example: a.asRoot("apply settings.yaml", "apply settings.json --protected secrets.json --json") + `
  afterboot apply settings.yaml --carrier extension --detach --hand-over-after 25m`,
		Args: cobra.ExactArgs(1),
	})
	findCarrier := a.carrierFlags(a.withProtected(command))
	detach := command.Flags().Bool("detach", false, "let a carrier have exit code 0 when the run goes on without it")
	replace := command.Flags().Bool("replace", false, "take the default list over from the extension")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		carrier, err := findCarrier()
		if err != nil {
			return err
		}
		ctx, leave := a.app.Attach(cmd.Context(), carrier)
		defer leave()
		files, err := a.filesToApply(ctx, args[0])
		if err != nil {
			return a.refuse(err, carrier)
		}
		if refusal := a.app.CheckApply(*replace); refusal != nil {
			return a.refuse(refusal, carrier)
		}
		req := request.Request{Files: files, Carrier: carrier, Env: a.app.Machine.Env()}
		if carrier != nil && !*detach {
			if refusal := a.app.RefuseHandOver(ctx, req); refusal != nil {
				return a.refuse(refusal, carrier)
			}
		}
		id, err := a.app.Submit(ctx, req)
		switch {
		case err != nil:
			return a.refuse(err, carrier)
		case carrier != nil:
			return a.carry(ctx, id, *carrier, *detach)
		}
		return a.follow(ctx, id)
	}
	return command
}

// filesToApply reads standard input, if the protected settings are there. The files are left to the request.
func (a *cli) filesToApply(ctx context.Context, public string) (*request.Files, error) {
	piped, err := a.readInput(ctx, public)
	if err != nil {
		return nil, err
	}
	files, err := origin.NewFiles(public, a.protected)
	if err != nil {
		return nil, err
	}
	files.Input = string(piped)
	return files, nil
}

func (a *cli) rerunCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:   "rerun STEP",
		Short: "Run one step again",
		Long: `Run one step of the settings in force again, whatever its check says, with its files looked
at anew. Steps that name it in rerunAfter follow, as do those that its failure kept from running.`,
		Example: a.asRoot("rerun driver"),
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := a.app.Rerun(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.follow(cmd.Context(), id)
		},
	})
}

func (a *cli) planCommand() *cobra.Command {
	var given fact.Flag
	return a.withPlanFlags(&given, "this machine's", &cobra.Command{
		Use:   "plan FILE",
		Short: "Show what these settings would run here, and why",
		Long: `Show what these settings would run on this machine, and why. The sources of unpinned
files are asked whether they have changed. Nothing is run, not even a check, and nothing is stored.
With another system as --os, the plan is for a new machine, of which only --fact tells more.`,
		Example: a.asRoot("plan settings.yaml --protected secrets.yaml", "plan settings.yaml --fact vm.size=Standard_NC6s_v3"),
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if a.target.OS != "" && a.target.OS != a.app.Machine.OS() {
				return a.outline(cmd.Context(), args[0], given.Values)
			}
			s, err := a.settingsIn(cmd.Context(), args)
			if err != nil {
				return err
			}
			forecasts, err := a.app.Preview(cmd.Context(), s, given.Values)
			if err != nil {
				return err
			}
			return a.showPlan(forecasts, "")
		},
	})
}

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
