package plan

import (
	"maps"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// Outlook is what a step is expected to do.
type Outlook string

// The outlooks.
const (
	WillRun   Outlook = "run"
	WillSkip  Outlook = "skip"
	WillCheck Outlook = "check" // it runs unless its check or its verify passes
	WillFail  Outlook = "fail"
)

// Forecast is one line of `afterboot plan`.
type Forecast struct {
	Name    string          `json:"name"`
	Outlook Outlook         `json:"action"`
	Reason  string          `json:"reason"`
	Reboot  settings.Reboot `json:"reboot,omitempty"`
	// Unless names what keeps the step from running if it passes, for WillCheck: "check" or "verify".
	Unless string `json:"unless,omitempty"`
	// Unapplied names the change that is not applied if the check passes.
	Unapplied string `json:"unapplied,omitempty"`
	// OwesReboot says that an earlier run of the step asked for a reboot, which is still to come.
	OwesReboot bool `json:"owesReboot,omitempty"`
	// Deferred says that the reboot would be left to kured or a person.
	Deferred bool           `json:"deferred,omitempty"`
	Failure  *failure.Error `json:"failure,omitempty"`
}

// Forecast plays a new request through, by the same rules as a real one,
// supposing that each step which runs succeeds and that a check which passed still does.
func (w World) Forecast(steps []settings.Step, resolve func(settings.Step) (Inputs, *failure.Error)) []Forecast {
	if why := w.Restored(steps); why != nil {
		return []Forecast{{Name: why.Step, Outlook: WillFail, Reason: why.Cause, Failure: why}}
	}
	w.Records = maps.Clone(w.Records)
	forecasts := make([]Forecast, 0, len(steps))
	for _, step := range steps {
		move := w.Triage(step)
		if move == Confirm || move == Reboot && w.Records[step.Name].Phase == checkpoint.Rebooting {
			w.Records[step.Name] = w.Completed(step.Name)
		}
		f := w.forecast(step, resolve)
		f.OwesReboot = f.OwesReboot || move == Reboot
		if f.Outlook != WillSkip && f.Outlook != WillFail && step.Reboot != settings.RebootNever {
			f.Reboot = step.Reboot
		}
		forecasts = append(forecasts, f)
	}
	return forecasts
}

func (w World) forecast(step settings.Step, resolve func(settings.Step) (Inputs, *failure.Error)) Forecast {
	if w.Triage(step) == Keep {
		return Forecast{Name: step.Name, Outlook: WillSkip, Reason: ReasonOnce}
	}
	inputs, why := resolve(step)
	var d Decision
	if why == nil {
		d = w.Decide(step, w.Fingerprint(step, inputs))
		why = d.Failure
	}
	switch {
	case why != nil:
		return Forecast{Name: step.Name, Outlook: WillFail, Reason: why.Cause, Failure: why}
	case !d.Due:
		return Forecast{Name: step.Name, Outlook: WillSkip, Reason: d.Reason}
	case d.Unchanged && !d.Check:
		return Forecast{Name: step.Name, Outlook: WillCheck, Reason: ReasonUnchanged, Unless: "verify"}
	case d.Unchanged:
		return Forecast{Name: step.Name, Outlook: WillCheck, Reason: ReasonUnchanged, Unless: "check"}
	}
	guarded := Forecast{Name: step.Name, Outlook: WillCheck, Reason: d.Reason, Unless: "check", Unapplied: d.Unapplied}
	if d.Check && w.Records[step.Name].Done != nil {
		return guarded
	}
	w.Records[step.Name] = w.Started(step, d)
	w.Records[step.Name] = w.Completed(step.Name)
	if d.Check {
		return guarded
	}
	return Forecast{Name: step.Name, Outlook: WillRun, Reason: d.Reason, OwesReboot: d.RebootFirst}
}
