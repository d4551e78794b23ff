package checkpoint

import (
	"time"

	"github.com/afterboot/afterboot/internal/failure"
)

// Run is how far the current request has come.
type Run struct {
	// Request numbers the requests that this VM has taken up. Unlike Azure's sequence number it never restarts.
	Request int `json:"request"`
	// Digest is a keyed hash of the sequence number and the decrypted settings.
	Digest string `json:"digest"`
	// Boot is the boot in which the latest pass over the steps began.
	Boot string `json:"boot"`
	// Active says that this pass has not ended.
	Active bool `json:"active,omitempty"`
	// Answered says that the request has had its final status, and Failure what that was.
	Answered bool           `json:"answered,omitempty"`
	Failure  *failure.Error `json:"failure,omitempty"`
	// Untold says that Failure may not have reached the status yet.
	Untold bool `json:"untold,omitempty"`
	// Reported says that the step which reportSuccessAfter names is done.
	Reported bool `json:"reported,omitempty"`
	// EveryBoot says that a new boot has work even after the answer: steps to run, or a hold to keep.
	EveryBoot bool `json:"everyBoot,omitempty"`
	// Stalled says that the request failed only for want of a reboot or a release, and goes on after a boot.
	Stalled bool `json:"stalled,omitempty"`
	// Lingers says that the request has failed with the node's hold still to be placed or lifted.
	Lingers bool `json:"lingers,omitempty"`

	// Reboots and Spent count against maxReboots and the deadline, as of SavedAt.
	Reboots int           `json:"reboots,omitempty"`
	Spent   time.Duration `json:"spent,omitempty"`
	SavedAt time.Time     `json:"savedAt"`
}

// Phase is where a step stands.
type Phase string

// A step that has never been reached has no phase.
const (
	Running    Phase = "running"    // an attempt has started; found on disk, it was interrupted
	Retrying   Phase = "retrying"   // an attempt failed and another is allowed
	Rebooting  Phase = "rebooting"  // its work is done, and a reboot completes it
	Continuing Phase = "continuing" // it asked for a reboot and then to run again
	Succeeded  Phase = "succeeded"
	Skipped    Phase = "skipped"
	Failed     Phase = "failed"
)

// Step is what is known about one step, under its name. It is kept when
// the step leaves the settings, because what the step did is not undone.
type Step struct {
	Phase Phase `json:"phase,omitempty"`
	// Request and Boot say when the phase was entered.
	Request int    `json:"request,omitempty"`
	Boot    string `json:"boot,omitempty"`

	// Done is what the last success rested on. An attempt forgets it, and notes its own basis as Trying.
	Done   *Basis `json:"done,omitempty"`
	Trying *Basis `json:"trying,omitempty"`
	// Runs counts the successes that did some work, and RanIn is the request of the latest.
	Runs  int `json:"runs,omitempty"`
	RanIn int `json:"ranIn,omitempty"`

	// Serial counts all attempts, ever.
	Serial int `json:"serial,omitempty"`
	// Attempt counts the starts since the step last became due, whatever ended them.
	Attempt       int `json:"attempt,omitempty"`
	Failures      int `json:"failures,omitempty"`
	Interruptions int `json:"interruptions,omitempty"`
	// RebootsItself says that the attempt's own script has brought the reboot about:
	// it ended well, or an orderly shutdown cut it off.
	RebootsItself bool `json:"rebootsItself,omitempty"`
	// Continues says that the last attempt asked for a reboot and a further run, whatever has failed since.
	Continues bool `json:"continues,omitempty"`
	// SecondHalf says that the attempt is that further run, or a repeat of it.
	SecondHalf bool `json:"secondHalf,omitempty"`
	// Asked says that something asked for the step by name, so its check did not guard the attempt and cannot vouch for it.
	Asked bool `json:"asked,omitempty"`
	// Redoes says that the attempt is `afterboot rerun` of a step that was done with the same inputs. If it fails, nothing is owed.
	Redoes bool `json:"redoes,omitempty"`
	// Forced is the request in which a person asked for the step to run again.
	Forced int `json:"forced,omitempty"`

	// Unapplied names the change that the step's check keeps from running, as in "script changed".
	Unapplied string `json:"unapplied,omitempty"`

	Reason  string         `json:"reason,omitempty"`
	Took    time.Duration  `json:"took,omitempty"`
	Failure *failure.Error `json:"failure,omitempty"`
	// FailedAfter has the run count of each step in rerunAfter, as of Failure.
	FailedAfter map[string]int `json:"failedAfter,omitempty"`
}

// Basis is what a run of a step depended on.
type Basis struct {
	Fingerprint Fingerprint `json:"fingerprint"`
	// After has the run count of each step in rerunAfter, as of Request.
	After   map[string]int `json:"after,omitempty"`
	Request int            `json:"request,omitempty"`
	Boot    string         `json:"boot"`
	// Detail is what the status shows of this, such as an image's digest.
	Detail string `json:"detail,omitempty"`
}

// Fingerprint has a keyed hash for each part of a step that is set, so that a change can be named.
type Fingerprint map[string]string
