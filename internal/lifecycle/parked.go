package lifecycle

import (
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// This file has the states of a request that waits for the fleet: for a turn, or to try a blocked drain again.

// azureWaits is how long after its arrival a request that has been parked leaves Azure without an answer.
const azureWaits = settings.DefaultDeadline

// Parking is why an open request cannot go on. No deadline runs meanwhile, and a boot runs only its boot steps.
type Parking struct {
	For Need           `json:"for"`
	Why *failure.Error `json:"why"`
	// Outage says that the turn is for taking the machine out of service, which other lists' rollouts limit too.
	Outage bool `json:"outage,omitempty"`
	// Boot is the one in which the request was parked.
	Boot string `json:"boot"`
}

// Need is what a parked request waits for.
type Need string

// The needs.
const (
	ForTurn  Need = "turn"
	ForDrain Need = "drain"
)

// Delay is what parking, an interlude or another list means for Azure, which waits only so long. It is zero before those, and ends with the verdict.
type Delay struct {
	// Code says what has last held the request up.
	Code     failure.Code `json:"code,omitempty"`
	AnswerBy time.Time    `json:"answerBy,omitzero"`
	// Overdue says that Azure gets an error with that code, although the request goes on.
	Overdue bool `json:"overdue,omitempty"`
}

// RunsOut reports whether the time has come for DelayRanOut.
func (d Delay) RunsOut(now time.Time) bool {
	return d.Code != 0 && !d.Overdue && !now.Before(d.AnswerBy)
}

func (r *Record) park(parking Parking) {
	parking.Boot = r.Boot
	r.Parking = &parking
	r.delay(parking.Why.Code)
}

// delay must follow TimePassed, which has brought SavedAt and Spent up to date.
func (r *Record) delay(code failure.Code) {
	if r.Delay.Code == 0 {
		r.Delay.AnswerBy = r.SavedAt.Add(azureWaits - r.Spent)
	}
	r.Delay.Code = code
}

// ParkedFor says that something else now keeps the parked request from its turn.
type ParkedFor struct{ Why *failure.Error }

func (e ParkedFor) apply(t *transition) {
	if r := t.Current; r.Parking != nil {
		r.Parking = new(*r.Parking)
		r.Parking.Why = e.Why
		r.Delay.Code = e.Why.Code
		t.tell(r)
	}
}

// Unparked says that the turn has come, or the time to try the drain again. The next pass has a whole deadline.
type Unparked struct{}

func (Unparked) apply(t *transition) {
	t.Current.Activity = Idle
	t.Current.reopen()
}

// HeldUp says that the request waits for another list's command, and that its deadline stands still meanwhile.
type HeldUp struct{}

func (HeldUp) apply(t *transition) {
	if r := t.Current; r.Verdict == Open && r.Delay.Code == 0 {
		r.delay(failure.DeadlineExceeded)
	}
}

// DelayRanOut says that Azure will not wait much longer for a request that has been delayed.
type DelayRanOut struct{}

func (DelayRanOut) apply(t *transition) {
	if r := t.Current; r.Delay.Code != 0 {
		r.Delay.Overdue = true
		t.tell(r)
	}
}
