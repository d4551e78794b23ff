package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/request"
)

// Progress is what the runner is doing right now for one request. It is in no record, and ends with its pass.
type Progress struct {
	Request int `json:"request"`
	// Step is the one that the pass is at, if any, and Seconds is how long its script has been running.
	Step     string         `json:"step,omitempty"`
	Seconds  float64        `json:"seconds,omitempty"`
	Activity string         `json:"activity,omitempty"`
	Download *Download      `json:"download,omitempty"`
	Awaits   Awaited        `json:"awaits,omitempty"`
	Obstacle *failure.Error `json:"obstacle,omitempty"`
	// Overdue makes the status an error, although the work goes on.
	Overdue  *failure.Error `json:"overdue,omitempty"`
	Hold     lifecycle.Hold `json:"hold,omitzero"`
	Warnings []string       `json:"warnings,omitempty"`
}

// Facts is all that a report is computed from.
type Facts struct {
	Queue    lifecycle.Queue
	Steps    map[string]plan.Record
	Progress Progress
	// AddOutput fills in what a step has printed.
	AddOutput func(*Step, request.Style)
}

// Of returns the report on one request of the queue.
func (f Facts) Of(record *lifecycle.Record) Report {
	r := Report{
		Request: record.ID, State: Running, Steps: []Step{},
		SuccessAfter: record.EarlySuccess(), CustomScript: record.Style.IsCustomScript(), Streams: record.Style == request.StreamsStyle,
	}
	r.SecretsInMemory = record.Keeps(request.InMemory)
	if sequence, has := record.Sequence(); has {
		r.Sequence = &sequence
	}
	if record.Delay.Overdue && r.SuccessAfter == "" {
		r.Overdue = record.Delay.Code
	}
	for _, name := range record.Steps {
		r.Steps = append(r.Steps, f.row(record, name))
	}

	final, why := record.Ending()
	switch {
	case final:
		r.State = Succeeded
		if why != nil {
			r.Fail(why)
		}
		r.note(record.Hold, record.Warnings)
		if slices.ContainsFunc(r.Steps, func(row Step) bool { return row.Name == record.StoppedAt() && row.State == Succeeded }) {
			r.warn(fmt.Sprintf("step %q has worked at a boot since; to finish these settings, run `afterboot rerun %[1]s` or deploy again", record.StoppedAt()))
		}
	case f.Progress.Request == record.ID && record.Obstacle == nil:
		r.show(record, f.Progress)
	default:
		r.show(record, f.withoutProgress(record, r.Steps))
		if f.Queue.Pauses(record) {
			r.State = Paused
		}
	}
	if record == f.Queue.Current {
		r.Halted = f.Queue.IsHalted()
		r.showErrand(f.Queue.Errand)
	}
	r.warnOfDrift()
	r.warnOfManager(record)
	if record.CutOff != "" {
		r.warn(record.CutOff)
	}
	if record == f.Queue.Refused {
		r.warnOfEarlier(f.Queue.Current)
	}
	if why := record.BootFailure; why != nil {
		r.warn(strings.TrimSuffix(FirstLine(Explain(why)), "."))
	}
	if why := record.StuckTurn; why != nil {
		r.warn(fmt.Sprintf("the store of the turns has not heard of this result yet, and is tried again (%s): %s", why.Code, why.Cause))
	}
	for i := range r.Steps {
		if r.Steps[i].Attempt > 0 { // otherwise the log is an earlier run's
			f.AddOutput(&r.Steps[i], record.Style)
		}
	}
	return r
}

func (r *Report) warn(warning string) { r.Warnings = append(slices.Clip(r.Warnings), warning) }

// warnOfEarlier keeps a refusal from being taken for the end of the update before it. That may be nil.
func (r *Report) warnOfEarlier(inForce *lifecycle.Record) {
	switch {
	case inForce == nil:
	case inForce.Verdict == lifecycle.Open:
		r.warn("the earlier settings stay in force, and their update goes on")
	case inForce.Failure != nil:
		r.warn(fmt.Sprintf("the earlier settings stay in force, and have failed (%s)", inForce.Failure.Code))
	}
}

func (r *Report) note(hold lifecycle.Hold, warnings []string) {
	r.Warnings = warnings
	if hold.Placed || hold.Obstacle != nil || len(hold.LeftTo) > 0 {
		r.Node = &Node{Held: hold.Placed, Obstacle: hold.Obstacle, LeftTo: hold.LeftTo}
	}
}

// withoutProgress says from the records what an open request is at.
func (f Facts) withoutProgress(record *lifecycle.Record, rows []Step) Progress {
	p := Progress{Obstacle: record.Obstacle, Hold: record.Hold}
	waits := record != f.Queue.Current
	begun := slices.ContainsFunc(rows, func(row Step) bool { return row.State != Pending })
	switch {
	case record.AwaitsSecrets():
		p.Activity = AwaitingSecrets
	case waits && record.Digest == "":
		p.Activity = "waiting for the certificate"
	case waits && record.Obstacle != nil:
		p.Activity = "reading the settings"
	case waits && f.Queue.Current.UnderWay():
		p.Activity = "waiting for the step that earlier settings are running"
	case record.Obstacle != nil:
		p.Activity = "opening the settings again"
	case record.Activity == lifecycle.Rebooting:
		p.Step = record.RebootFor
		p.Activity = "rebooting"
	case record.Parking != nil:
		p.Step = record.Parking.Why.Step
		p.Activity = "waiting to try the drain again"
		if record.Parking.For == lifecycle.ForTurn {
			p.Activity = "waiting for this machine's turn"
		}
		p.Awaits = AwaitsOthers
		p.Obstacle = record.Parking.Why
		p.Warnings = record.Warnings
	case begun:
		p.Activity = "resuming"
	}
	return p
}

// show adds what an open request is at.
func (r *Report) show(record *lifecycle.Record, p Progress) {
	r.note(p.Hold, p.Warnings)
	if record.Activity == lifecycle.Rebooting && record.Obstacle == nil {
		r.State = Rebooting
	}
	r.showActivity(p)
	if p.Overdue != nil {
		r.State = Failed
		r.Failure = p.Overdue
	}
}

// ShowBootSteps adds to a final report that a pass for boot steps is due or under way. IsAhead picks the steps that it has yet to run.
func (r *Report) ShowBootSteps(p Progress, isAhead func(step string) bool) {
	r.BootStepsLeft = true
	for i, row := range r.Steps {
		if isAhead(row.Name) { // its outcome is an earlier boot's
			r.Steps[i] = Step{Name: row.Name, State: Pending}
		}
	}
	r.showActivity(p)
}

func (r *Report) showActivity(p Progress) {
	at := slices.IndexFunc(r.Steps, func(row Step) bool { return row.Name == p.Step })
	if at >= 0 && r.Steps[at].State.Final() && p.Activity == Working { // the records have moved on since
		p = Progress{Activity: "running the steps"}
		at = -1
	}
	r.Awaits = p.Awaits
	r.Obstacle = p.Obstacle
	switch {
	case at < 0 && p.Step != "" && p.Activity == Working:
		r.Activity = fmt.Sprintf("running step %q of earlier settings", p.Step)
	case at < 0:
		r.Activity = p.Activity
	default:
		row := &r.Steps[at]
		row.Activity = p.Activity
		row.Download = p.Download
		row.Seconds += p.Seconds
		if row.State == Pending {
			row.State = Running
		}
	}
}

// Working is the activity of a step whose script runs.
const Working = "running"

// AwaitingSecrets is the activity of a request whose protected settings have gone.
const AwaitingSecrets = "waiting for the protected settings"

func (f Facts) row(record *lifecycle.Record, name string) Step {
	step := f.Steps[name]
	number := f.numberFor(record, step)
	outcome := step.OutcomeIn(number)
	atWork := f.isAtWork(record, number, step)
	awaitsRerun := step.RerunIn == record.ID || slices.Contains(record.Reruns, name)
	awaitsFleet := outcome != nil && record.Parking != nil && record.Parking.Why.Step == name
	if record.Stalled && record.StoppedAt() == name && outcome == nil && !atWork { // a boot has since run it as it was before
		return Step{Name: name, State: Failed, Failure: record.Failure}
	}
	if awaitsFleet && !awaitsRerun { // as a repair does, while the drift stays
		return Step{Name: name, State: Pending, Drift: outcome.Drift}
	}
	if awaitsRerun || (outcome == nil && !atWork) {
		return Step{Name: name, State: Pending}
	}

	state := Running
	switch {
	case outcome != nil:
		state = State(outcome.Result)
	case step.Is(plan.AwaitsReboot, plan.AwaitsLaterReboot, plan.AwaitsOwnReboot):
		state = Rebooting
	}
	account := step.Account()
	row := Step{
		Name: name, State: state, Reason: account.Reason, Attempt: account.Tries,
		Seconds: account.Took.Seconds(), Failure: account.Failure, Unapplied: account.Unapplied, OfErrand: number != record.ID,
	}
	row.RebootsLater = state == Rebooting && step.Is(plan.AwaitsLaterReboot) && record.Activity != lifecycle.Rebooting
	if state != Failed { // a failure may have come before any attempt
		row.Detail = cmp.Or(step.Latest(), &plan.Basis{}).Detail
		row.Outputs = step.Outputs()
	}
	if outcome != nil {
		row.Drift = outcome.Drift
		row.Unchecked = outcome.Unchecked
	}
	return row
}

// isAtWork reports whether the step has an attempt under this number, which is to go on. The number is the request's or an errand's.
func (f Facts) isAtWork(record *lifecycle.Record, number int, step plan.Record) bool {
	switch {
	case !step.TakenUpIn(number), step.Is(plan.Ended):
		return false
	case number != record.ID:
		return f.Queue.Errand.State == lifecycle.ErrandDue
	case step.Is(plan.AwaitsLaterReboot):
		return true
	case f.Queue.IsHalted() && step.Is(plan.Running):
		return false
	}
	// A request can fail before it comes back to a step that a reboot has cut off.
	gaveUp := record.Verdict == lifecycle.Failed && record.Failure.Code != failure.Superseded && !record.UnderWay()
	return !gaveUp
}
