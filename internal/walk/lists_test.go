package walk

import (
	"slices"
	"strconv"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	azurestatus "github.com/afterboot/afterboot/status"
)

// This file has what another list does to this one, and a carrier that comes back, with the rules for them.
//
// Another list's reboot needs no event of its own. It is a boot, which can come between any two records.

// mayBeHeldUp reports whether the runner could be about to ask for the floor.
func (v *vm) mayBeHeldUp() bool { return v.runner.at == atStep || v.runner.at == atTop }

// holdUp stops the deadline, so something else must see to it that Azure gets its answer.
func (v *vm) holdUp() {
	v.record(lifecycle.HeldUp{})
	current := v.queue.Current
	if !v.view(current).State.Final() && !current.Delay.Overdue && !v.mayRunOut() {
		v.breaks(azureHears, "nothing minds its limit while another list holds the request up")
	}
}

func (v *vm) runOutForAzure() {
	v.record(lifecycle.DelayRanOut{})
	if v.view(v.queue.Current).Status().State == azurestatus.Transitioning {
		v.breaks(azureHears, "it has no answer at its limit")
	}
}

// judgeCharge follows the end of a boot, before the history does.
func (v *vm) judgeCharge() {
	hasAsked := func(h stepHistory) bool { return h.needsBoot }
	rebootsItself := func(step plan.Step) bool { return alwaysReboots(step) && v.past(step).startedInBoot }
	isCharged := plan.World{Records: v.records}.BroughtReboot(v.bootID)
	if !isCharged || slices.ContainsFunc(v.history.steps[:], hasAsked) {
		return
	}
	if !slices.ContainsFunc(v.versions, func(s version) bool { return slices.ContainsFunc(s.steps, rebootsItself) }) {
		v.breaks(askerIsCharged, "no step has asked for this one")
	}
}

// carrierRetries is how often the carrier may try a failure again.
const carrierRetries = 1

// carrierCalls brings a version, which is one deployment however often it comes.
func (v *vm) carrierCalls(version int) {
	before := v.queue
	comesBack := v.history.inForce == version
	hasFailed := comesBack && v.view(before.Current).State == report.Failed
	// A boot step that fails after the deployment has succeeded waits for the next boot, as it does under the extension.
	isOwedRetry := hasFailed && v.history.stoppedAt != "" && !v.history.wasDeployed
	hasRetryLeft := v.history.retried < carrierRetries
	name := strconv.Itoa(version)
	v.personApplied(version)
	v.command(lifecycle.Arrived{
		Request: request.Request{
			Files:   &request.Files{Public: name},
			Carrier: &host.Carrier{Kind: host.Pod, Deployment: name, Retries: carrierRetries},
		},
		Boot: v.bootID, Digest: goal{version: version}.digest(),
	})
	isRetried := comesBack && v.queue.LastID != before.LastID
	switch {
	case isRetried && !hasFailed:
		v.breaks(carrierJoins, "settings that have not failed become an update")
	case isRetried && !hasRetryLeft:
		v.breaks(carrierJoins, "a failure is retried too often")
	case isOwedRetry && hasRetryLeft && v.queue.Waiting == nil:
		v.breaks(carrierJoins, "a failure gets no retry")
	}
}

// countRetry is for a scenario in which all settings come by the carrier.
func (v *vm) countRetry(g goal) {
	v.history.wasDeployed = false
	if v.events.has(carrierCalls) && g.version == v.history.inForce {
		v.history.retried++
	} else {
		v.history.retried = 0
	}
}
