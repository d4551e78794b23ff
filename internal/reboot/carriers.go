package reboot

import (
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
)

const (
	// longestCarrierDelay bounds the wait for a carrier, which may hang, or may in turn be waiting for the run.
	longestCarrierDelay = 15 * time.Minute
	// CarrierNotice is how long a carrier stays in the way of another list's reboot. It hands over before any reboot would cut it off.
	CarrierNotice = 8 * time.Minute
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
	requests := slices.DeleteFunc(append([]*lifecycle.Record{wish.Request}, wish.Neighbours...), func(r *lifecycle.Record) bool {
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
	final, _ := r.Ending()
	hasResult := final || r.EarlySuccess() != ""
	return r.Carrier.IsApplication() && !hasResult && w.machine.Alive(r.Carrier.Apply)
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
