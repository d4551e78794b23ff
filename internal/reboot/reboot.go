// Package reboot has the preconditions of a reboot: what rules one out, and what it has to wait for.
package reboot

import (
	"cmp"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/settings"
)

// Wish is a reboot that a step needs.
type Wish struct {
	// Request is as it stands now, since `enable` or `apply` may join a run at any time.
	Request *lifecycle.Record
	// Neighbours has the latest request of each other list.
	Neighbours []*lifecycle.Record
	MaxReboots int
	// Removing says that a list is being removed.
	Removing bool
	// Deferred says that reboots are left to kured or a person.
	Deferred bool
	// ByScript says that the step's own script is to make the reboot.
	ByScript bool
}

// requests returns those of all lists, with this list's first.
func (w Wish) requests() []*lifecycle.Record {
	return append([]*lifecycle.Record{w.Request}, w.Neighbours...)
}

// Objection is what stands against a reboot. It is zero if nothing does.
type Objection struct {
	// Refusal rules the reboot out.
	Refusal *failure.Error
	// Until says what must happen first, as in "cloud-init has finished".
	Until string
	// ForAnotherList says that the wait is that list's doing. It then has a bound of its own.
	ForAnotherList bool
	// Endless says that no limit ends this wait.
	Endless bool
	// GivenUpAfter, if it is set, says that Until has been awaited for this long, and is so no more.
	GivenUpAfter time.Duration
}

// Precondition judges a reboot. It is asked again and again while that waits.
type Precondition func(Wish) Objection

// Deferred reports whether a pass for this request leaves reboots to kured or a person. By default a serving node reboots only in its turn.
func Deferred(s *settings.Settings, servingNode bool, r *lifecycle.Record) bool {
	forBootSteps := r.Scope() == plan.BootSteps
	switch {
	case s.Reboots == settings.RebootsDefer:
		return true
	case !servingNode:
		return false
	case forBootSteps && r.Verdict != lifecycle.Succeeded: // no success would follow, to lift the drain's cordon
		return true
	case s.Reboots == settings.RebootsAllow:
		return false
	}
	return s.Rollout == nil || forBootSteps
}

// Limits returns why a script may not ask for a reboot, and why it may not make one. Both are known before it starts.
func Limits(wish Wish) (noReboot, noOwnReboot *failure.Error) {
	if wish.Request.Reboots >= wish.MaxReboots {
		noReboot = usedUp(wish, "Make the step stop asking for reboots, or raise maxReboots.")
	}
	if !wish.Deferred {
		return noReboot, noReboot
	}
	return noReboot, failure.New(failure.RebootDeferred, `Add rollout, or set "reboots": "allow", and the node is drained first. Or use "reboot": "after".`,
		"it would reboot a node that is serving, so it was not started")
}

// Fatal returns why the run would not survive a reboot, or nil.
func Fatal(service host.Service) *failure.Error {
	if err := service.CanRunPrograms(); err != nil {
		return failure.New(failure.MachineError, "Allow programs there and reboot the machine yourself, and the run goes on.",
			"it needs a reboot, which the run would not survive: %v", err)
	}
	return nil
}

func usedUp(wish Wish, advice string) *failure.Error {
	return failure.New(failure.TooManyReboots, advice, "it needs a reboot, and maxReboots (%d) is used up", wish.MaxReboots)
}

// Preconditions returns all that one reboot must meet, in the order in which they are asked.
func Preconditions(m host.Machine) []Precondition {
	w := &watch{machine: m, carriers: map[int64]*carrier{}}
	return []Precondition{
		w.survival, budget, w.setup, w.provisioning, removal, w.secretsInMemory,
		w.managerReturning, w.unknownManager, w.carrierRunning, w.cloudInit, w.packageManagers, w.carrierReporting,
	}
}

// watch looks at the machine for one reboot.
type watch struct {
	machine host.Machine
	// carriers has those that have been seen, by the time of their submission.
	carriers map[int64]*carrier
	// forSecrets is the wait for another list's secrets in memory, and forManager that for a manager's next call.
	forSecrets, forManager boundedWait
}

// boundedWait begins with its first objection.
type boundedWait struct{ began time.Time }

// object returns the objection, which is given up once the wait has lasted for limit.
func (b *boundedWait) object(objection Objection, limit time.Duration) Objection {
	b.began = cmp.Or(b.began, time.Now())
	if time.Since(b.began) >= limit {
		objection.GivenUpAfter = limit
	}
	return objection
}

// survival refuses a reboot after which the runner could not start, as nobody would be left to say so.
func (w *watch) survival(wish Wish) Objection {
	if wish.ByScript {
		return Objection{}
	}
	return Objection{Refusal: Fatal(w.machine)}
}

func budget(wish Wish) Objection {
	if wish.Deferred || wish.Request.Reboots < wish.MaxReboots {
		return Objection{}
	}
	return Objection{Refusal: usedUp(wish, "Raise maxReboots or reboot the machine yourself, and the run goes on.")}
}

func (w *watch) setup(Wish) Objection {
	if w.machine.SetupUnfinished() {
		return Objection{Until: "the system's own setup has finished", Endless: true}
	}
	return Objection{}
}

// provisioning is for an early run. Azure may not have heard yet that the VM is provisioned, and a reboot could fail its creation.
func (w *watch) provisioning(wish Wish) Objection {
	if wish.Request.Early == nil || w.machine.CloudInitFinished() {
		return Objection{}
	}
	return Objection{Until: "cloud-init has finished or the guest agent has started", Endless: true}
}

func (w *watch) cloudInit(Wish) Objection {
	if w.machine.CloudInitAtWork() {
		return Objection{Until: "cloud-init has finished"}
	}
	return Objection{}
}

func (w *watch) packageManagers(Wish) Objection {
	if lock := w.machine.HeldPackageLock(); lock != "" {
		return Objection{Until: lock + " is free"}
	}
	return Objection{}
}

// removal keeps a reboot from bringing back a list whose removal has just freed the floor.
func removal(wish Wish) Objection {
	if wish.Removing {
		return Objection{Until: "a list has been removed"}
	}
	return Objection{}
}

// secretsInMemory lets another list finish whose secrets nobody would bring again. Two such lists do not wait for each other.
func (w *watch) secretsInMemory(wish Wish) Objection {
	if losesSecrets(wish.Request) || !slices.ContainsFunc(wish.Neighbours, losesSecrets) {
		return Objection{}
	}
	objection := Objection{Until: "another list has finished, whose secrets are in memory only", ForAnotherList: true}
	return w.forSecrets.object(objection, longestCarrierDelay)
}

func losesSecrets(r *lifecycle.Record) bool {
	final, _ := r.Ending()
	comesBack := r.Carrier != nil && r.Carrier.ComesBack()
	return r.Keeps(request.InMemory) && !final && !comesBack
}
