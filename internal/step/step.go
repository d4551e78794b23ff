// Package step is what the runner and every kind of step agree on.
package step

import (
	"context"
	"errors"
	"io"

	"github.com/afterboot/afterboot/internal/activity"
	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/redact"
	"github.com/afterboot/afterboot/settings"
)

// ErrRebootAndRerun is how Run asks for a reboot and then another attempt.
var ErrRebootAndRerun = errors.New("reboot, then run the step again")

// ErrDoneButForReboot is how Run says that its work has ended well, and is complete only after a reboot.
var ErrDoneButForReboot = errors.New("done, then reboot")

// ErrUntouched goes with a failure of Run that is known to have changed nothing on the machine.
var ErrUntouched = errors.New("nothing was changed")

// Action is the work of one step. Its methods are called in this order, and any may be the last.
// Errors meant for a person are *failure.Error.
type Action interface {
	// Kind says how steps of this kind are treated. It may be called at any time.
	Kind() plan.Kind
	// Resolve returns what the result depends on. With recheck it asks remote sources whether they have changed.
	Resolve(ctx context.Context, recheck bool, progress func(activity.Update)) (plan.Inputs, error)
	// Prepare makes all ready, but changes nothing on the machine.
	Prepare(ctx context.Context, progress func(activity.Update)) error
	// Run does the work.
	Run(ctx context.Context, attempt Attempt) error
}

// Unpacker is an Action that works in a folder of its own.
type Unpacker interface {
	// Unpack puts the step's files into its folder, after Prepare and before Run.
	Unpack(ctx context.Context, d plan.Decision, progress func(activity.Update)) error
}

// Prober is an Action whose step can have a check or a verify, or whose kind is its own check.
type Prober interface {
	// Probe comes after Prepare, and changes nothing on the machine. Unless the probe passes it fails with
	// failure.CheckFailed, whose cause says what is amiss. It leaves a folder that is in use as it is.
	Probe(ctx context.Context, probe Probe, folder plan.Folder, attempt Attempt) error
}

// Probe only looks at the machine. It is a step's check or its verify.
type Probe struct {
	// Key is "check" or "verify".
	Key    string
	Script string
}

// Check returns a step's check. Its Script is empty for a kind that is its own check.
func Check(s settings.Step) Probe { return Probe{"check", s.Check} }

// Verify returns a step's verify. Its Script is empty if the step has none.
func Verify(s settings.Step) Probe { return Probe{"verify", s.Verify} }

// Detailer is an Action that has something to show in the status, whether the step runs or is skipped.
type Detailer interface {
	// Detail says in a few lines what Resolve found.
	Detail() string
}

// Producer is an Action whose work can give outputs.
type Producer interface {
	// Outputs returns those of the latest try, by their keys. It fails with failure.OutputInvalid if they hold anything that is hidden.
	Outputs(hidden redact.Redactor) (fact.Values, error)
}

// Finisher is an Action that wants to know when a request has no more use for its step.
type Finisher interface {
	Finished(request int) error
}

// Attempt is one try at a step.
type Attempt struct {
	Number int
	// Request is the request's ID.
	Request int
	// Serial tells this attempt from every other that the step has had on this VM.
	// A wait that a reboot or a pause has cut off goes on under the same serial.
	Serial int
	// Continues says that this is the run after a reboot that the script has asked for.
	Continues bool
	// Describe says what the attempt is doing, and what stands in its way, if anything. It is safe for concurrent use.
	Describe func(activity string, obstacle *failure.Error)
	// Stdout takes the output. Stderr is nil unless the two streams are kept apart.
	Stdout, Stderr io.Writer
}
