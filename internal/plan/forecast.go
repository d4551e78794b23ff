package plan

import (
	"maps"

	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/settings"
)

// Outlook is what a step is expected to do.
type Outlook string

// The outlooks.
const (
	WillRun   Outlook = "run"
	WillSkip  Outlook = "skip"
	WillCheck Outlook = "check" // it runs unless its check or its verify passes
	WillUndo  Outlook = "undo"
	MayRun    Outlook = "maybe" // that depends on the outputs of a step which is to run first, or on a fact that is not known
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
	Deferred bool `json:"deferred,omitempty"`
	// DeferredBy is another list that asks for that, if one does.
	DeferredBy listname.Name `json:"deferredBy,omitempty"`
	// Turn says that the machine would need its turn for this step, and Drain that the node would be drained first.
	Turn    bool           `json:"turn,omitempty"`
	Drain   bool           `json:"drain,omitempty"`
	Failure *failure.Error `json:"failure,omitempty"`
}

// Forecast plays a new request through, by the same rules as a real one,
// supposing that each step which runs succeeds and that a check which passed still does.
func (w World) Forecast(steps []Step, resolve func(Step) (Inputs, *failure.Error)) []Forecast {
	if why := w.Restored(steps); why != nil {
		return []Forecast{{Name: why.Step, Outlook: WillFail, Reason: why.Cause, Failure: why}}
	}
	w.Records = maps.Clone(w.Records)
	takesTurns := w.LacksTurn
	takesOthersTurns := w.LacksOthersTurns
	w.LacksTurn = false // as if they had come
	w.LacksOthersTurns = false
	forecasts := make([]Forecast, 0, len(steps))
	for _, step := range steps {
		record := w.Records[step.Name].clone()
		owesReboot := record.OwesReboot(w.Boot)
		if owesReboot {
			record.Attempt.Basis.Boot = "" // as if that reboot had come
			w.Records[step.Name] = record
		}
		if record.needsProof(w.Boot) && !step.IsUndo() {
			w.Records[step.Name] = w.completed(step)
		}
		f := w.forecast(step, resolve)
		f.Name = step.Name
		f.OwesReboot = f.OwesReboot || owesReboot
		mayRun := f.Outlook != WillSkip && f.Outlook != WillFail
		if mayRun && step.Reboot != settings.RebootNever {
			f.Reboot = step.Reboot
		}
		isOutage := mayRun && w.needsDrain(step, Decision{Cause: Asked})
		f.Turn = (mayRun && takesTurns) || (isOutage && takesOthersTurns)
		f.Drain = isOutage && w.IsNode
		f.Deferred = w.DefersReboots && (f.Reboot != "" || f.OwesReboot)
		if f.Deferred {
			f.DeferredBy = w.DeferredBy
		}
		forecasts = append(forecasts, f)
	}
	return forecasts
}

func (w World) forecast(step Step, resolve func(Step) (Inputs, *failure.Error)) Forecast {
	if producer := w.awaitedProducer(step); producer != "" && !w.hasRunOnce(step) {
		record := w.Records[step.Name]
		record.Runs++
		record.RanIn = w.Request
		w.Records[step.Name] = record
		return Forecast{Outlook: MayRun, Reason: "depends on the outputs of " + producer}
	}
	move := w.Next(step, Findings{})
	if move.Verb == Resolve {
		inputs, why := resolve(w.Informed(step))
		if why != nil {
			return Forecast{Outlook: WillFail, Reason: why.Cause, Failure: why}
		}
		move = w.Next(step, Findings{Inputs: w.Fingerprint(step, inputs), Prepared: true, Drained: true})
	}
	d := move.Decision
	switch {
	case move.Verb == Save && move.Record.OwesReboot(w.Boot):
		w.Records[step.Name] = move.Record
		w.Records[step.Name] = w.completed(step)
		return Forecast{Outlook: WillRun, Reason: reasonSecondPart, OwesReboot: true}
	case move.Verb == Save && move.Record.FailedIn(w.Request):
		why := move.Record.Outcome.Failure
		return Forecast{Outlook: WillFail, Reason: why.Cause, Failure: why}
	case move.Verb == Save:
		return Forecast{Outlook: WillSkip, Reason: move.Record.Outcome.Reason}
	case step.IsUndo():
		return Forecast{Outlook: WillUndo, Reason: d.Reason}
	case move.Verb == RunVerify:
		return Forecast{Outlook: WillCheck, Reason: reasonUnchanged, Unless: "verify"}
	case d.Unchanged:
		return Forecast{Outlook: WillCheck, Reason: reasonUnchanged, Unless: "check"}
	}

	record := w.Records[step.Name]
	supposedToRun := move.Verb == Run || !record.Stands()
	if step.Kind.ChecksItself && !supposedToRun { // its check is of the new inputs
		supposedToRun = !sameButFor(record.Success.Fingerprint, d.Basis.Fingerprint, revisionPart, timestampPart)
	}
	if supposedToRun {
		w.Records[step.Name] = w.Started(step, d)
		w.Records[step.Name] = w.completed(step)
	}
	if move.Verb == RunCheck {
		return Forecast{Outlook: WillCheck, Reason: d.Reason, Unless: "check", Unapplied: d.Unapplied}
	}
	return Forecast{Outlook: WillRun, Reason: d.Reason}
}

// awaitedProducer returns a step that the forecast has run, and whose outputs this one uses without their being given. Or it returns "".
func (w World) awaitedProducer(step Step) string {
	for _, name := range step.Facts {
		producer, _ := name.StepAndKey()
		_, isGiven := w.Readings[fact.Step].Values.Get(name)
		if name.Source() == fact.Step && !isGiven && w.Records[producer].RanIn == w.Request {
			return producer
		}
	}
	return ""
}
