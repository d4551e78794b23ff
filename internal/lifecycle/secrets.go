package lifecycle

import (
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
)

// This file has the wait for protected settings that came on standard input, and that a reboot has taken.

func isSecretsGone(why *failure.Error) bool { return why != nil && why.Code == failure.SecretsGone }

// WaitsOut reports whether the request is to wait for its carrier, rather than fail, if its settings cannot be opened for this reason.
// A pod calls at every boot. A VM Application does so only until it has had a result.
func (r *Record) WaitsOut(why *failure.Error) bool {
	if r.Carrier == nil || !isSecretsGone(why) {
		return false
	}
	owesResult := r.Verdict == Open && r.SuccessAfter == ""
	return r.Carrier.Kind == host.Pod || (r.Carrier.ComesBack() && owesResult)
}

// AwaitsSecrets reports whether the request is waiting for its protected settings. That takes no runner.
func (r *Record) AwaitsSecrets() bool { return isSecretsGone(r.Obstacle) }

// regainSecrets follows a repeat of the request. Nobody could work on it meanwhile, so it gets a whole deadline.
func (r *Record) regainSecrets(now time.Time) {
	if !r.AwaitsSecrets() && !isSecretsGone(r.Setback) {
		return
	}
	if isSecretsGone(r.Setback) {
		r.Setback = nil
	}
	r.Obstacle = nil
	r.Spent = 0
	r.SavedAt = now
}
