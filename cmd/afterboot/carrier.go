//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/report"
)

// carrierChoice is the value of --carrier.
type carrierChoice string

const (
	anyCarrier carrierChoice = "auto"
	noCarrier  carrierChoice = "none"
)

func (c *carrierChoice) String() string { return string(*c) }
func (c *carrierChoice) Type() string   { return "KIND" }

func (c *carrierChoice) Set(text string) error {
	switch *c = carrierChoice(text); *c {
	case anyCarrier, noCarrier, carrierChoice(host.CloudInit), carrierChoice(host.Extension):
		return nil
	}
	return errors.New("want auto, none, cloud-init or extension")
}

// carrierFlags adds the flags about a carrier, and returns a function that finds it, or nil.
func (a *cli) carrierFlags(command *cobra.Command) func() (*host.Carrier, error) {
	const patienceFlag = "hand-over-after"
	choice := anyCarrier
	command.Flags().Var(&choice, "carrier", "what has called this command: auto, none, cloud-init or extension")
	_ = command.RegisterFlagCompletionFunc("carrier", cobra.FixedCompletions( // fails only for a flag that is not there
		[]string{string(anyCarrier), string(noCarrier), string(host.CloudInit), string(host.Extension)}, cobra.ShellCompDirectiveNoFileComp))
	patience := command.Flags().Duration(patienceFlag, 0, "keep a carrier waiting for at most this `DURATION`, such as 25m")
	return func() (*host.Carrier, error) {
		kind := host.CarrierKind(choice)
		if choice == noCarrier || choice == anyCarrier && a.terminal.Attended() {
			return nil, nil
		} else if choice == anyCarrier {
			kind = ""
		}
		carrier, err := a.app.Machine.FindCarrier(kind)
		if carrier != nil && command.Flags().Changed(patienceFlag) {
			carrier.Patience = *patience
		}
		return carrier, err
	}
}

// carry is follow for a carrier, which takes any exit code but 0 for a failure and shows only the end of the output.
func (a *cli) carry(ctx context.Context, id int, carrier host.Carrier, detach bool) error {
	progress := a.terminal.Progress()
	r, why, err := a.app.Carry(ctx, id, carrier, func(r report.Report) {
		if !a.json {
			progress.Update(r)
		}
	})
	if err != nil && ctx.Err() == nil {
		return a.refuseCarrier(err)
	}
	code, verdict := exitFor(r), ""
	switch {
	case why == report.BeforeReboot && !a.app.Machine.ResumesAtBoot():
		verdict = "Not finished: a reboot is due, and without " + a.words.ServiceManager + " nothing resumes the run. Repeat `afterboot apply` after it."
	case why != "":
		r.HandOver = why
		verdict = r.Verdict(carrier.Name, detach)
		code = exitUnfinished
		if detach || why == report.AfterSuccess {
			code = exitSuccess
		}
	case r.State == report.Running:
		verdict = "Not finished: `afterboot apply` was told to stop. The run goes on in the background; see `afterboot status --wait`."
	}
	if a.json {
		return cmp.Or(printJSON(a.stdout, r), error(code))
	}
	progress.Clear()
	a.terminal.Verdict(r, verdict)
	return code
}

// refuseCarrier ends standard output with the verdict even when nothing was started.
func (a *cli) refuseCarrier(err error) error {
	if a.json {
		return a.refuse(err)
	}
	r := report.OfError(err)
	a.terminal.Verdict(r, "")
	return exitFor(r)
}

// waitsForCaller reports whether the run may be waiting for the end of what has called this very command.
// To watch on would keep both waiting.
func (a *cli) waitsForCaller(r report.Report) bool {
	switch r.Awaits {
	case report.AwaitsProvisioning:
		return a.app.Machine.CalledByCloudInit() || a.app.Machine.CalledByExtension()
	case report.AwaitsCloudInit:
		return a.app.Machine.CalledByCloudInit()
	default:
		return false
	}
}
