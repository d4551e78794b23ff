package wait

import (
	"cmp"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/fetch"
)

// isShared reports whether a poll URL can hold an answer that was meant for another VM, such as an earlier one of this name.
func isShared(template string) bool {
	return !strings.Contains(template, "{vmId}") && !strings.Contains(template, "{waitId}")
}

// firstLook is what a shared URL held when the wait first read it. It tells an old answer from one that came since.
type firstLook struct {
	// Held is a keyed hash of the answer that was there, or noAnswer.
	Held string `json:"held"`
	// Began is when the wait began by the server's clock, if the server told the time.
	Began time.Time `json:"began,omitzero"`
}

const noAnswer = "none"

// beganTolerance is how much too late Began can be, since a reply takes time.
const beganTolerance = time.Minute

// lookAt describes what a URL holds: a reply, or none. It takes how long the wait had lasted when
// the URL was asked. Only that span is from this machine's clock.
func (w *waiter) lookAt(glimpse fetch.Glimpse, r reply, waited time.Duration) firstLook {
	look := firstLook{Held: noAnswer}
	// A weak ETag, like the body's other fields, can differ at every reading.
	if strings.HasPrefix(glimpse.ETag, "W/") {
		glimpse.ETag = ""
	}
	if r.Result != "" {
		look.Held = w.key.Sum("held", glimpse.ETag, string(r.Result), r.Message)
	}
	if !glimpse.Date.IsZero() {
		look.Began = glimpse.Date.Add(time.Second - max(waited, 0)) // a Date is rounded down to the second
	}
	return look
}

// precedes reports whether the wait began before the answer was written that a later look has found.
func (l firstLook) precedes(later firstLook, glimpse fetch.Glimpse) bool {
	began := cmp.Or(l.Began, later.Began)
	changed := later.Held != l.Held
	// Some servers give the present as every reply's Last-Modified.
	dated := !glimpse.Modified.IsZero() && glimpse.Modified.Before(glimpse.Date)
	switch {
	case !dated:
		return changed
	case changed: // which an old answer seems to have, too, after a passing 404 or from another of several servers
		return !glimpse.Modified.Before(began.Add(-beganTolerance))
	}
	return !glimpse.Modified.Before(began)
}

// lacksFirstLook reports whether an answer that is written now could be mistaken for an old one.
func (w *waiter) lacksFirstLook() bool {
	return w.Step.Wait.Poll != "" && isShared(w.Step.Wait.Poll) && w.current().FirstLook.Held == ""
}

// noteFirstLook stores a look at a shared URL if it is the wait's first.
func (w *waiter) noteFirstLook(look firstLook) error {
	if !w.lacksFirstLook() {
		return nil
	}
	return w.amend(func(p *page) { p.Wait.FirstLook = look })
}
