package reboot

import (
	"cmp"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/settings"
)

const (
	// longestCarrierDelay bounds the wait for a carrier, which may hang, or may in turn be waiting for the run.
	longestCarrierDelay = 15 * time.Minute
	// CarrierNotice is how long a carrier stays in the way of another list's reboot. It hands over before any reboot would cut it off.
	CarrierNotice = 8 * time.Minute
	// longestManagerDelay bounds the wait for an application's manager to call again, which the guest agent may never have it do.
	longestManagerDelay = 5 * time.Minute
)

// carrier is one that a reboot waits for.
type carrier struct {
	*host.Carrier
	isNeighbours bool
	came         time.Time // when it was first seen
	reported     time.Time // when its status should have reached Azure
}

func (c *carrier) hasHadItsTime() bool { return time.Since(c.came) >= longestCarrierDelay }

// carriersOf returns those of this boot that the reboot would cut off, of every list.
func (w *watch) carriersOf(wish Wish) (carriers []*carrier) {
	requests := slices.DeleteFunc(wish.requests(), func(r *lifecycle.Record) bool {
		return r.Carrier == nil || r.Carrier.Boot != wish.Request.Boot
	})
	// A VM Application's manager bears a reboot only while it waits for a command. At any other time
	// it would lose the result that it has just been given, or the application that it is fetching.
	managerWaits := slices.ContainsFunc(requests, w.keepsManagerWaiting)
	for _, request := range requests {
		c := request.Carrier
		if c.Kind == host.Pod || (c.IsApplication() && managerWaits) {
			continue
		}
		submission := request.Received.UnixNano()
		if w.carriers[submission] == nil {
			w.carriers[submission] = &carrier{Carrier: c, isNeighbours: request != wish.Request, came: time.Now(), reported: time.Now().Add(c.Grace)}
		}
		carriers = append(carriers, w.carriers[submission])
	}
	return carriers
}

// keepsManagerWaiting reports whether a request's `apply` is there, and has no result to leave with.
func (w *watch) keepsManagerWaiting(r *lifecycle.Record) bool {
	return r.Carrier.IsApplication() && !r.HasResult() && w.machine.Alive(r.Carrier.Apply)
}

// managerReturning waits for a VM Application's manager that has yet to call in this boot.
// A shutdown kills a command that has only just started, and the manager would take that for the result.
func (w *watch) managerReturning(wish Wish) Objection {
	boot := wish.Request.Boot
	var awaited *lifecycle.Record
	for _, r := range wish.requests() {
		switch {
		case !r.Carrier.IsApplication():
		case r.Carrier.Boot == boot:
			return Objection{}
		case r.Reboots > settings.ApplicationReboots: // the manager has given up on it
		case !r.HasResult() || r.NoResultIn == boot:
			awaited = cmp.Or(awaited, r)
		}
	}
	if awaited == nil {
		return Objection{}
	}
	objection := Objection{Until: awaited.Carrier.Name + " has called again", ForAnotherList: awaited != wish.Request}
	return w.forManager.object(objection, longestManagerDelay)
}

// unknownManager waits for a manager that no list has as its carrier yet, as while it fetches a version.
func (w *watch) unknownManager(wish Wish) Objection {
	isKnown := slices.ContainsFunc(wish.requests(), func(r *lifecycle.Record) bool {
		return r.Carrier.IsApplication() && r.Carrier.Boot == wish.Request.Boot && w.machine.Alive(r.Carrier.Process)
	})
	if isKnown || !w.machine.ManagerBetweenCommands() {
		return Objection{}
	}
	return Objection{Until: "the VM Application manager has started a command or finished"}
}

func (w *watch) carrierRunning(wish Wish) (objection Objection) {
	for _, c := range w.carriersOf(wish) {
		if !w.machine.Alive(c.Process) {
			continue
		}
		c.reported = time.Now().Add(c.Grace)
		objection = Objection{Until: c.Name + " has finished", ForAnotherList: c.isNeighbours}
		if !c.hasHadItsTime() {
			return objection
		}
		objection.GivenUpAfter = longestCarrierDelay
	}
	return objection
}

func (w *watch) carrierReporting(wish Wish) Objection {
	for _, c := range w.carriersOf(wish) {
		if !c.hasHadItsTime() && time.Now().Before(c.reported) {
			return Objection{Until: "the guest agent has had time to report on " + c.Name, ForAnotherList: c.isNeighbours}
		}
	}
	return Objection{}
}
