package wait

import (
	"cmp"
	"context"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/redact"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/step"
)

// watchInterval is how often the book is read for a signal, which comes from another process.
const watchInterval = 50 * time.Millisecond

// waiter is one run of a wait. Each way has a goroutine that writes what it learns into the book,
// and only the book says whether the wait is over.
type waiter struct {
	Action
	*teller
	request int
	id      string
	secrets redact.Redactor

	began time.Time // when the wait did; from here on, setting the clock does not move it
	// looked is closed once a shared poll URL has had its first try, and at once if none is due.
	looked       chan struct{}
	endFirstLook func()
	ignoredReply atomic.Pointer[string] // says why the reply to the notification was not taken

	describing sync.Mutex // one look at the metadata service serves every way

	mu   sync.Mutex // Book.Lock need not keep goroutines apart
	wait entry      // as last seen in the book
}

func newWaiter(a Action, attempt step.Attempt, e entry) *waiter {
	if a.pause == nil {
		a.pause = retry.Pause
	}
	w := &waiter{Action: a, request: attempt.Request, id: e.ID, wait: e}
	w.began = time.Now().Add(-time.Since(e.Started))
	w.looked = make(chan struct{})
	w.endFirstLook = sync.OnceFunc(func() { close(w.looked) })
	firstLookDue := a.Step.Wait.Poll != "" && isShared(a.Step.Wait.Poll) && e.FirstLook.Held == ""
	if !firstLookDue {
		w.endFirstLook()
	}
	w.teller = &teller{attempt: attempt, activity: w.activity}
	w.secrets = redact.New(append(a.credentials(), e.token(a.Book.Store.Key()))...)
	return w
}

// credentials are what the other side could echo in a message, which is stored as well as shown.
func (a Action) credentials() []string {
	secrets := a.Secrets.Known()
	for _, rawURL := range []string{a.Step.Wait.Notify, a.Step.Wait.Poll} {
		_, query, _ := strings.Cut(rawURL, "?")
		for pair := range strings.SplitSeq(query, "&") {
			if value := pair[strings.Index(pair, "=")+1:]; len(value) >= redact.MinPart {
				plain, _ := url.QueryUnescape(value)
				secrets = append(secrets, value, plain)
			}
		}
	}
	return secrets
}

// await opens the ways, and returns nil once the wait is over and they are closed.
func (w *waiter) await(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var ways sync.WaitGroup
	defer ways.Wait()
	defer stop()

	w.say("Waiting since %s, with waitId %s.", w.current().Started.Format(time.RFC3339), w.id)
	w.report(describing, nil)
	if w.Step.Wait.Notify != "" {
		signer, err := w.signer()
		if err != nil {
			return err
		}
		ways.Go(func() { w.announce(ctx, signer) })
	}
	if w.Step.Wait.Poll != "" {
		ways.Go(func() { w.poll(ctx) })
	}
	began := time.Now()
	return poll.Until(ctx, watchInterval, 0, func() (bool, error) {
		// Expires is by the clock, which can be set back. The time that has passed here cannot.
		overdue := w.Step.Timeout > 0 && time.Since(began) >= time.Duration(w.Step.Timeout)
		return w.isOver(overdue)
	})
}

// isOver takes the lock only when there is something to write.
func (w *waiter) isOver(overdue bool) (bool, error) {
	p, err := w.Book.read(w.Step.Name)
	if err != nil {
		return false, err
	}
	late := overdue || p.Wait.isLate()
	if p.Wait.ID == w.id && p.Wait.isOpen() && !p.hasEarly(w.request) && !late {
		return false, nil
	}
	// The timeout is recorded too, so that no answer is acknowledged and then ignored.
	err = w.amend(func(p *page) error {
		if late && p.Wait.isOpen() {
			p.Wait.Expired = true
		}
		return nil
	})
	return !w.current().isOpen(), err
}

// amend changes this wait's page in the book.
func (w *waiter) amend(change func(*page) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	p, err := w.Book.update(w.Step.Name, func(p *page) error {
		if p.Wait.ID != w.id {
			return errOver
		}
		p.turnTo(w.request, p.Wait.Serial) // a signal can cross with the start of the wait
		return change(p)
	})
	if err == nil {
		w.wait = p.Wait
	}
	return err
}

func (w *waiter) current() entry {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.wait
}

// answerIn returns a reply's answer, fit to store and to show.
func (w *waiter) answerIn(r reply) Answer {
	return Answer{Result: r.Result, Message: printable(w.secrets.String(r.Message))}
}

var wayNames = map[way]string{
	bySignal: "`afterboot signal`", byReply: "the reply to the notification", byCallback: "the callback", byPoll: "polling",
}

// outcome is the step's result, once the wait is over.
func (w *waiter) outcome() error {
	e := w.current()
	if e.Expired {
		return w.timedOut(e)
	}
	said := ""
	if message := strings.TrimRight(e.Answer.Message, "."); message != "" {
		said = ": " + message
	}
	w.say("Answered with %s by %s%s.", e.Answer.Result, wayNames[e.Way], said)
	if e.Answer.Result == Success {
		return nil
	}
	return failure.New(failure.Rejected, "Put that right, then run `afterboot rerun "+w.Step.Name+"` or update the extension.",
		"the answer, by %s, was failure%s", wayNames[e.Way], cmp.Or(said, ", with no message"))
}

func (w *waiter) timedOut(e entry) error {
	why := failure.New(failure.TimedOut, "Find out why nobody answered, or raise the step's timeout.",
		"no answer came within its timeout of %s", time.Duration(w.Step.Timeout))
	if last := w.obstacle(); last != nil {
		why = failure.New(why.Code, last.Advice, "%s; the last obstacle (%s): %s", why, last.Code, last)
	} else if w.Step.Wait.Notify != "" && !e.Notified {
		why.Cause += ", and the receiver had not acknowledged the notification"
	} else if ignored := w.ignoredReply.Load(); ignored != nil {
		why.Cause += "; the receiver was notified, but " + *ignored
	}
	return why
}

// activity says what is awaited.
func (w *waiter) activity() string {
	e, signal := w.current(), "`afterboot signal "+w.Step.Name+"`"
	var others []string
	if e.Endpoint.URL != "" {
		others = append(others, "a callback to "+e.Endpoint.URL)
	}
	if w.Step.Wait.Poll != "" {
		place := e.shownPollURL(w.Step.Wait.Poll)
		if place == "" || w.awaitsFirstLook() {
			place = "its poll URL"
		}
		others = append(others, "an answer at "+place)
	}
	text := "waiting for " + signal
	if len(others) > 0 {
		text = "waiting for " + strings.Join(others, ", ") + " or " + signal
	}
	switch ignored := w.ignoredReply.Load(); {
	case ignored != nil:
		return "notified " + w.receiver() + " (" + *ignored + ") and " + text
	case e.Notified:
		return "notified " + w.receiver() + " and " + text
	case w.Step.Wait.Notify != "":
		return "notifying " + w.receiver() + " and " + text
	}
	return text
}

// persist repeats try, whose errors are all obstacles, and reports whether it succeeded before the wait ended.
func (w *waiter) persist(ctx context.Context, t task, try func() error) bool {
	loop := retry.Loop{Blocked: func(why *failure.Error) { w.report(t, why) }, Pause: w.pause}
	if loop.Run(ctx, try) != nil {
		return false
	}
	w.report(t, nil)
	return true
}

// store is amend for a try.
func (w *waiter) store(change func(*page)) error {
	if err := w.amend(func(p *page) error { change(p); return nil }); err != nil {
		return &retry.Obstacle{Failure: failure.From(err)}
	}
	return nil
}
