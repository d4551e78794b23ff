//go:build linux || windows

package main

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/report"
)

// The values of --carrier, besides the kinds of carrier.
const (
	anyCarrier = "auto"
	noCarrier  = "none"
)

// carrierFlags adds the flags about a carrier, and returns a function that finds it, or nil.
func (a *cli) carrierFlags(command *cobra.Command) func() (*host.Carrier, error) {
	const patienceFlag = "hand-over-after"
	choices := []string{anyCarrier, noCarrier, string(host.CloudInit), string(host.Extension), string(host.Application), string(host.Pod)}
	choice := anyCarrier
	command.Flags().Func("carrier", "the `KIND` of caller: auto, none, cloud-init, extension, application or pod (default auto)", func(text string) error {
		if !slices.Contains(choices, text) {
			return errors.New("want auto, none, cloud-init, extension, application or pod")
		}
		choice = text
		return nil
	})
	// This fails only for a flag that is not there.
	_ = command.RegisterFlagCompletionFunc("carrier", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
	patience := command.Flags().Duration(patienceFlag, 0, "keep a carrier waiting for at most this `DURATION`, such as 25m")
	deployment := command.Flags().String("deployment", "", "the `ID` that an application or a pod gives again when it comes back for its result")
	retries := command.Flags().Uint8("retries", 0, "try a failure again at most `N` times when the same deployment comes back")
	return func() (*host.Carrier, error) {
		if choice == noCarrier || (choice == anyCarrier && a.terminal.Attended()) {
			return nil, nil
		}
		var kind host.CarrierKind
		if choice != anyCarrier {
			kind = host.CarrierKind(choice)
		}
		carrier, err := a.app.Machine.FindCarrier(kind)
		if carrier == nil {
			return nil, err
		}
		if command.Flags().Changed(patienceFlag) {
			carrier.Patience = *patience
		}
		carrier.Deployment = cmp.Or(*deployment, carrier.Deployment)
		carrier.Retries = int(*retries)
		return carrier, nil
	}
}

// carry is follow for a carrier, which takes any exit code but 0 for a failure and shows only the end of the output.
func (a *cli) carry(ctx context.Context, id int, carrier host.Carrier, detach bool) error {
	progress := a.progress()
	var warnings []string // which the report loses when a shutdown ends the runner
	r, why, err := a.app.Carry(ctx, id, carrier, func(r report.Report) {
		progress.Update(r)
		if len(r.Warnings) > 0 {
			warnings = r.Warnings
		}
	})
	progress.Clear()
	if !r.State.Final() {
		r.Warnings = warnings
	}
	if err != nil && ctx.Err() == nil {
		return a.refuse(err, &carrier)
	}
	code, verdict := exitFor(r), ""
	switch {
	case why == report.BeforeReboot && r.SecretsInMemory:
		verdict = "Not finished: a reboot is due. " + repeatForSecrets
	case why == report.BeforeReboot && !a.app.Machine.ResumesAtBoot():
		verdict = "Not finished: a reboot is due, and without " + a.words.ServiceManager + " nothing resumes the run. Repeat `afterboot apply` after it."
	case why != "":
		r.HandOver = why
		verdict = r.Verdict(carrier.Name, detach)
		code = exitUnfinished
		if detach || why == report.AfterSuccess {
			code = exitSuccess
		}
	case r.State == report.Rebooting:
		verdict = "Not finished: a reboot is due, and " + carrier.Name + " gets the result when it calls again."
	case r.State == report.Running:
		verdict = "Not finished: `afterboot apply` was told to stop. The run goes on in the background; see `afterboot status --wait`."
	}
	return conclude(a, r, code, func() { a.terminal.Verdict(r, a.forList(verdict)) })
}

// refuse reports that nothing was started. A program that asked for JSON gets a report all the same, and a carrier its verdict.
func (a *cli) refuse(err error, carrier *host.Carrier) error {
	r := report.OfError(err).OfList(a.app.Place.Name)
	if carrier != nil && !a.json {
		a.terminal.Verdict(r, "")
		return exitFor(r)
	}
	return conclude(a, r, a.explain(err), func() {})
}

// waitsForCaller reports whether the run may be waiting for the end of what has called this very command.
// To watch on would keep both waiting.
func (a *cli) waitsForCaller(r report.Report) bool {
	switch r.Awaits {
	case report.AwaitsProvisioning:
		return a.app.Machine.CalledByCloudInit() || a.app.Machine.CalledByExtension()
	case report.AwaitsCloudInit:
		return a.app.Machine.CalledByCloudInit()
	case report.AwaitsCommand:
		return a.app.Machine.CalledByStep()
	default:
		return false
	}
}
