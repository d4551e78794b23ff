package report

import (
	"fmt"

	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/settings"
)

// Awaited is what a run is waiting for, if a carrier could be in the way of it.
type Awaited string

// The values of Awaited.
const (
	AwaitsProvisioning Awaited = "provisioning" // to end, before a reboot
	AwaitsCloudInit    Awaited = "cloud-init"
	AwaitsCommand      Awaited = "command" // of another list
	AwaitsOthers       Awaited = "others"  // a wait step's answer, a path, a package lock, the Node or a turn
)

// HandOver is why `afterboot apply` returned to its carrier before the run had ended.
type HandOver string

// The values of HandOver.
const (
	BeforeReboot  HandOver = "reboot"
	BeforeWait    HandOver = "wait"
	BeforeNetwork HandOver = "network"
	BeforeLimit   HandOver = "limit"
	AfterSuccess  HandOver = "reportSuccessAfter"
)

// What a carrier that did not expect a hand-over can do to get exit code 0 from one.
const (
	DetachOrReportEarly = "To accept success before the run has ended, give `afterboot apply` --detach, or name an earlier step in reportSuccessAfter."
	// Detach is for a hand-over that comes before any step.
	Detach = "To accept success before any step has run, give `afterboot apply` --detach."
)

// Verdict is the one line that tells a carrier of a hand-over. Detached says that it has asked for exit code 0 at any.
func (r Report) Verdict(carrier string, detached bool) string {
	rest := "The run goes on by itself; for its result see `afterboot status --wait`."
	if r.HandOver == AfterSuccess {
		return fmt.Sprintf("Succeeded as far as step %q, which reportSuccessAfter names. %s", r.SuccessAfter, rest)
	}
	reason := map[HandOver]string{
		BeforeReboot:  "a reboot is due, which must not cut off %s",
		BeforeWait:    "what the run waits for may come only once %s has gone on",
		BeforeNetwork: "the run cannot start at this stage of %s",
		BeforeLimit:   "%s cannot be kept waiting any longer",
	}[r.HandOver]
	switch {
	case detached:
	case r.HandOver == BeforeNetwork:
		rest += " " + Detach
	default:
		rest += " " + DetachOrReportEarly
	}
	return fmt.Sprintf("Handed over, not finished: %s. %s", fmt.Sprintf(reason, carrier), rest)
}

// warnOfManager says why Azure may show another result for a VM Application than this report does.
func (r *Report) warnOfManager(record *lifecycle.Record) {
	if !record.Carrier.IsApplication() {
		return
	}
	if record.Reboots > settings.ApplicationReboots && r.SuccessAfter == "" {
		r.warn(fmt.Sprintf("the run has needed %d reboots and the VM Application manager follows only %d, so Azure may show a failure whatever the steps do",
			record.Reboots, settings.ApplicationReboots))
	}
	if record.Carrier.BehindShell {
		r.warn("a shell stands between the VM Application manager and Afterboot, so Azure may take a reboot for a failure; start the command with exec")
	}
}
