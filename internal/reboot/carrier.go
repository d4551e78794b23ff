package reboot

import (
	"time"

	"github.com/afterboot/afterboot/internal/host"
)

// longestCarrierDelay bounds the wait for a carrier, which may hang, or may in turn be waiting for the run.
const longestCarrierDelay = 15 * time.Minute

// carrierWatch follows the carrier of the latest submission.
type carrierWatch struct {
	carriers host.Carriers
	received time.Time // tells submissions apart
	came     time.Time
	reported time.Time // when its status should have reached Azure
}

// look returns the carrier, or nil if this boot has none.
func (w *carrierWatch) look(wish Wish) *host.Carrier {
	carrier := wish.Request.Carrier
	if carrier == nil || carrier.Boot != wish.Request.Boot {
		return nil
	}
	if w.came.IsZero() || !w.received.Equal(wish.Request.Received) {
		w.received = wish.Request.Received
		w.came = time.Now()
		w.reported = w.came.Add(carrier.Grace)
	}
	return carrier
}

// running is the precondition that the carrier has finished.
func (w *carrierWatch) running(wish Wish) Objection {
	carrier := w.look(wish)
	if carrier == nil || !w.carriers.Alive(carrier.Process) {
		return Objection{}
	}
	w.reported = time.Now().Add(carrier.Grace)
	objection := Objection{Until: carrier.Name + " has finished"}
	if time.Since(w.came) >= longestCarrierDelay {
		objection.GivenUpAfter = longestCarrierDelay
	}
	return objection
}

// reporting is the precondition that the carrier's status has reached Azure.
func (w *carrierWatch) reporting(wish Wish) Objection {
	carrier := w.look(wish)
	if carrier == nil || time.Since(w.came) >= longestCarrierDelay || !time.Now().Before(w.reported) {
		return Objection{}
	}
	return Objection{Until: "the guest agent has had time to report on " + carrier.Name}
}
