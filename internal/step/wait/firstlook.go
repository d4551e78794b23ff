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

// newFirstLook takes how long the wait had lasted when the URL was asked. Only that span is from this machine's clock.
func newFirstLook(held string, glimpse fetch.Glimpse, waited time.Duration) firstLook {
	look := firstLook{Held: held}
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

// hashOf tells answers apart. It leaves out a weak ETag and the body's other fields, which can differ at every reading.
func (w *waiter) hashOf(r reply, glimpse fetch.Glimpse) string {
	etag := glimpse.ETag
	if strings.HasPrefix(etag, "W/") {
		etag = ""
	}
	return w.Book.Store.Key().Sum("held", etag, string(r.Result), r.Message)
}

// awaitsFirstLook reports whether an answer that is written now could still be mistaken for an old one.
func (w *waiter) awaitsFirstLook() bool {
	select {
	case <-w.looked:
		return false
	default:
		return true
	}
}

// noteFirstLook stores a look at a shared URL if it is the wait's first.
func (w *waiter) noteFirstLook(look firstLook) error {
	if !isShared(w.Step.Wait.Poll) || w.current().FirstLook.Held != "" {
		return nil
	}
	return w.store(func(p *page) { p.Wait.FirstLook = look })
}
