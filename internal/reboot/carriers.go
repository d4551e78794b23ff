package reboot

import (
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
	came     time.Time // when it was first seen
	reported time.Time // when its status should have reached Azure
}

func (c *carrier) hasHadItsTime() bool { return time.Since(c.came) >= longestCarrierDelay }

// carriersOf returns those of this boot that the reboot would cut off, of every list.
func (w *watch) carriersOf(wish Wish) (carriers []*carrier) {
	for _, request := range append([]*lifecycle.Record{wish.Request}, wish.Neighbours...) {
		c := request.Carrier
		if c == nil || c.Boot != wish.Request.Boot || c.ComesBack() {
			continue
		}
		submission := request.Received.UnixNano()
		if w.carriers[submission] == nil {
			w.carriers[submission] = &carrier{Carrier: c, came: time.Now(), reported: time.Now().Add(c.Grace)}
		}
		carriers = append(carriers, w.carriers[submission])
	}
	return carriers
}

func (w *watch) carrierRunning(wish Wish) (objection Objection) {
	for _, c := range w.carriersOf(wish) {
		if !w.machine.Alive(c.Process) {
			continue
		}
		c.reported = time.Now().Add(c.Grace)
		objection = Objection{Until: c.Name + " has finished"}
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
			return Objection{Until: "the guest agent has had time to report on " + c.Name}
		}
	}
	return Objection{}
}
