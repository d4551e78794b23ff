package wait

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/google/uuid"

	"github.com/afterboot/afterboot/internal/store"
)

// Book keeps each step's wait in the checkpoint, where the runner and `afterboot signal` meet.
type Book struct {
	Store *store.Store
	// Lock calls a function under the store's lock.
	Lock func(func() error) error
}

// BookIn returns the book in a store.
func BookIn(s *store.Store) Book {
	return Book{Store: s, Lock: func(fn func() error) error { return s.Locked(fn) }}
}

// way is how an answer came.
type way string

const (
	bySignal   way = "signal"
	byReply    way = "reply"
	byCallback way = "callback"
	byPoll     way = "poll"
)

// page is the record of one step.
type page struct {
	Wait entry `json:"wait,omitzero"`
	// Early is a signal that came before the step was reached, in the request EarlyIn.
	Early   Answer `json:"early,omitzero"`
	EarlyIn int    `json:"earlyIn,omitempty"`
	// Taken has keyed hashes of the latest polled answers that ended a wait.
	Taken []string `json:"taken,omitempty"`
}

// entry is the step's latest wait. Its token and private key are derived from ID, and not stored.
type entry struct {
	Serial  int       `json:"serial"`
	ID      string    `json:"id"`
	Started time.Time `json:"started"`
	// Expires is kept so that an answer is late even if no runner was there to see the time pass.
	Expires time.Time `json:"expires,omitzero"`

	// These are set when first needed, and then kept: they are what the outside has been told.
	Node     Node          `json:"node,omitzero"`
	Endpoint endpoint      `json:"endpoint,omitzero"`
	Notice   *Notification `json:"notice,omitempty"` // without the token
	Notified bool          `json:"notified,omitempty"`

	FirstLook firstLook `json:"firstLook,omitzero"`

	Answer  Answer `json:"answer,omitzero"`
	Way     way    `json:"way,omitempty"`
	Expired bool   `json:"expired,omitempty"`
}

var (
	errOver     = errors.New("the wait is over")
	errAnswered = errors.New("the wait already has another answer")
)

// Signal records a local answer, and returns once that is on disk. Serial is that of the attempt
// under way, or 0 if the step has not been reached in this request: such an answer counts for
// this request's next wait at the step, once. The first answer stands. One with the same result
// is harmless, and one with the other is an error.
func (b Book) Signal(step string, request, serial int, a Answer) error {
	if a.Result != Success && a.Result != Failure {
		return fmt.Errorf("cannot answer step %q: the result is neither %s nor %s", step, Success, Failure)
	}
	a.Message = printable(a.Message)
	_, err := b.update(step, func(p *page) error {
		switch {
		case serial == 0 && p.hasEarly(request):
			return p.Early.agrees(a)
		case serial == 0:
			p.Early, p.EarlyIn = a, request
			return nil
		case serial < p.Wait.Serial:
			return errOver
		}
		p.turnTo(request, serial)
		return p.Wait.settle(a, bySignal)
	})
	if err != nil {
		return fmt.Errorf("cannot answer step %q: %w", step, err)
	}
	return nil
}

// Latest returns the id of the step's latest wait, or "", and its notification once it has one.
// It takes no lock.
func (b Book) Latest(step string) (id string, n *Notification, err error) {
	p, err := b.read(step)
	if err == nil && p.Wait.Notice != nil {
		n = new(p.Wait.notification(b.Store.Key()))
	}
	return p.Wait.ID, n, err
}

// Skip drops an early answer to a step that this request turns out not to wait at,
// so that it cannot answer a wait that a later boot or a rerun brings.
func (b Book) Skip(step string, request int) error {
	_, err := b.update(step, func(p *page) error {
		if p.hasEarly(request) {
			p.Early, p.EarlyIn = Answer{}, 0
		}
		return nil
	})
	return err
}

func (b Book) read(step string) (page, error) {
	return store.Load[page](b.Store, recordName(step))
}

// update changes a step's page under the lock. If change fails, nothing is written.
func (b Book) update(step string, change func(*page) error) (p page, err error) {
	err = b.Lock(func() error {
		before, err := b.read(step)
		if err != nil {
			return err
		}
		p = before
		if err := change(&p); err != nil || reflect.DeepEqual(p, before) {
			return err
		}
		return store.SaveLocked(b.Store, recordName(step), p)
	})
	return p, err
}

func recordName(step string) string { return "waits/" + step }

func (p *page) hasEarly(request int) bool { return p.Early.Result != "" && p.EarlyIn == request }

// turnTo begins the wait with this serial unless it has begun, and hands it an early answer that is due.
func (p *page) turnTo(request, serial int) {
	if p.Wait.ID == "" || p.Wait.Serial != serial {
		p.Wait = entry{Serial: serial, ID: uuid.NewString(), Started: time.Now().UTC()}
	}
	if p.hasEarly(request) && p.Wait.isOpen() {
		p.Wait.Answer, p.Wait.Way = p.Early, bySignal
		p.Early, p.EarlyIn = Answer{}, 0
	}
}

func (e entry) isOpen() bool { return e.Answer.Result == "" && !e.Expired }

func (e entry) isLate() bool { return !e.Expires.IsZero() && !time.Now().Before(e.Expires) }

func (e *entry) settle(a Answer, by way) error {
	switch {
	case e.Expired, e.isOpen() && e.isLate():
		return errOver
	case e.isOpen():
		e.Answer, e.Way = a, by
	}
	return e.Answer.agrees(a)
}

func (a Answer) agrees(later Answer) error {
	if a.Result != later.Result {
		return fmt.Errorf("%w, %s", errAnswered, a.Result)
	}
	return nil
}
