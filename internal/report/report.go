// Package report says how a request stands: as data for the command line, and as a status for the guest agent.
// A report is a view that is computed from the records. The package does no I/O.
package report

import (
	"time"

	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/listname"
)

// State is how a request or a step stands.
type State string

// A request is never Skipped, and a step never Paused or Stopped.
const (
	Pending   State = "pending"
	Running   State = "running"
	Rebooting State = "rebooting"
	Paused    State = "paused"  // the extension is disabled
	Stopped   State = "stopped" // unfinished, and the runner is not up
	Succeeded State = "succeeded"
	Skipped   State = "skipped"
	Failed    State = "failed"
)

// Final reports whether nothing more will happen.
func (s State) Final() bool { return s == Succeeded || s == Skipped || s == Failed }

// Report is free of secrets. Its JSON form is what `afterboot status --json` prints.
type Report struct {
	List    listname.Name `json:"list,omitempty"`
	Request int           `json:"request"`
	// Sequence is Azure's number for the settings, unless they came from `afterboot apply`.
	Sequence *int  `json:"sequence,omitempty"`
	State    State `json:"state"`
	// BootStepsLeft says that the request is final, and that the steps for this boot have yet to end. Azure is not told.
	BootStepsLeft bool `json:"bootStepsLeft,omitempty"`
	// Halted says that a termination or a removal has stopped the request. A warning tells which.
	Halted bool `json:"-"`
	// Inspecting says that those steps include a look for drift.
	Inspecting bool `json:"checking,omitempty"`
	// BootStepsHeldUp says that no runner will come to those steps by itself.
	BootStepsHeldUp bool `json:"-"`
	// Activity says what is going on, such as "waiting for cloud-init to finish".
	Activity string `json:"activity,omitempty"`
	// Awaits is set while the run waits for something that a carrier could be in the way of.
	Awaits Awaited `json:"awaits,omitempty"`
	// HandOver is only in what `afterboot apply` prints for a carrier.
	HandOver HandOver `json:"handOver,omitempty"`
	// Obstacle is what is being retried, and becomes the Failure if it lasts.
	Obstacle *failure.Error `json:"obstacle,omitempty"`
	Failure  *failure.Error `json:"failure,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`
	// Node is set while a Kubernetes node is held, or should be.
	Node *Node `json:"node,omitempty"`
	// SuccessAfter names the step after which Azure was told of success, whatever State says.
	SuccessAfter string `json:"successAfter,omitempty"`
	// Overdue is the code of the error that Azure was given because it could wait no longer, whatever State says.
	Overdue failure.Code `json:"overdue,omitempty"`
	// SecretsInMemory says that the run cannot go on after a reboot, until `afterboot apply` has been repeated.
	SecretsInMemory bool `json:"secretsInMemory,omitempty"`
	// CustomScript says that the settings are Custom Script's, and get its status text.
	CustomScript bool `json:"customScript,omitempty"`
	// Streams says that Custom Script's status has the command's output in two substatuses.
	Streams bool   `json:"streams,omitempty"`
	Steps   []Step `json:"steps"`
	// Earlier is the request before this one, if this one is waiting or was refused.
	Earlier *Report `json:"earlier,omitempty"`
}

// Step is how one step stands in a request.
type Step struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Reason says why it ran or was skipped.
	Reason   string         `json:"reason,omitempty"`
	Attempt  int            `json:"attempt,omitempty"`
	Seconds  float64        `json:"seconds,omitempty"`
	Activity string         `json:"activity,omitempty"`
	Download *Download      `json:"download,omitempty"`
	Failure  *failure.Error `json:"failure,omitempty"`
	// Unapplied names a change that has not run, since the step's check passes.
	Unapplied string `json:"unapplied,omitempty"`
	// Detail says what it rests on, such as a line for each image with its digest.
	Detail string `json:"detail,omitempty"`
	// Outputs are what its last run has given, by their keys.
	Outputs fact.Values `json:"outputs,omitempty"`
	// OfErrand says that the row tells of a termination or a removal, and not of the request.
	OfErrand bool `json:"-"`
	// RebootsLater says that the next steps go ahead of its reboot.
	RebootsLater bool `json:"rebootsLater,omitempty"`
	// Drift is what the latest inspection has found amiss. Unchecked is why that has had no answer.
	Drift     *failure.Error `json:"drift,omitempty"`
	Unchecked *failure.Error `json:"unchecked,omitempty"`
	// Output is the tail of what it printed. Stderr is apart from that only for Custom Script.
	Output string `json:"output,omitempty"`
	Stderr string `json:"stderr,omitempty"`
}

// Node is how a Kubernetes node's hold stands.
type Node struct {
	Held bool `json:"held"`
	// Obstacle is what keeps the hold from being placed, or lifted.
	Obstacle *failure.Error `json:"obstacle,omitempty"`
	// LeftTo has the other lists that still held the node when this one was done.
	LeftTo []listname.Name `json:"leftTo,omitempty"`
}

// Download is a file on its way. Total is negative if it is not known.
type Download struct {
	Name  string `json:"name"`
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
}

// Over reports whether nothing more will happen in this boot.
func (r Report) Over() bool { return r.State.Final() && (!r.BootStepsLeft || r.BootStepsHeldUp) }

// StoppedAt reports whether the failure is this step's, and its row is still about that run.
func (r Report) StoppedAt(step Step) bool {
	return r.Failure != nil && r.Failure.Step == step.Name && step.State != Succeeded
}

// OfError returns the report on a request that could not even be recorded.
func OfError(err error) Report {
	return Report{State: Failed, Failure: failure.From(err), Steps: []Step{}}
}

// Fail makes this the request's final report.
func (r *Report) Fail(why *failure.Error) {
	r.State = Failed
	r.Failure = why
	r.Activity = ""
	r.Awaits = ""
	r.Obstacle = nil
	for i := range r.Steps {
		r.Steps[i].Activity = ""
		r.Steps[i].Download = nil
	}
}

// Took is how long the step's attempts have run, rounded for reading.
func (s Step) Took() time.Duration {
	took := time.Duration(s.Seconds * float64(time.Second))
	switch {
	case took >= time.Minute:
		return took.Round(time.Second)
	case took >= time.Second:
		return took.Round(100 * time.Millisecond)
	}
	return took.Round(time.Millisecond)
}
