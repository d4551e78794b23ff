package wait

import (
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
	"github.com/afterboot/afterboot/internal/vmkey"
)

// watchInterval is how often the book is read for a signal, which comes from another process.
const watchInterval = 50 * time.Millisecond

// waiter is one run of a wait. Each way has a goroutine that writes what it learns into the book,
// and only the book says whether the wait is over.
type waiter struct {
	Action
	attempt step.Attempt
	key     vmkey.Key
	id      string
	secrets redact.Redactor

	// looking ends once a shared poll URL has had its first try, at once if none is due, and with the wait.
	looking      context.Context
	endFirstLook func()
	ignoredReply atomic.Pointer[string] // says why the reply to the notification was not taken

	describing sync.Mutex // one look at the metadata service serves every way

	telling   sync.Mutex // gives the ways one voice, in the status and in the step's output
	obstacles [tasks]error

	mu   sync.Mutex // Book.Lock need not keep goroutines apart
	wait entry      // as last seen in the book
}

func newWaiter(a Action, attempt step.Attempt, e entry) *waiter {
	if a.pause == nil {
		a.pause = retry.Pause
	}
	w := &waiter{Action: a, attempt: attempt, key: a.Book.Store.Key(), id: e.ID, wait: e}
	w.secrets = redact.New(append(a.credentials(), e.token(w.key))...)
	w.looking, w.endFirstLook = context.WithCancel(context.Background())
	if !w.lacksFirstLook() {
		w.endFirstLook()
	}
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

	context.AfterFunc(ctx, w.endFirstLook)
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
	if p.Wait.ID == w.id && p.Wait.isOpen() && !p.hasEarly(w.attempt.Request) && !late {
		return false, nil
	}
	// The timeout is recorded too, so that no answer is acknowledged and then ignored.
	err = w.amend(func(p *page) {
		if late && p.Wait.isOpen() {
			p.Wait.Expired = true
		}
	})
	return !w.current().isOpen(), err
}

// amend changes this wait's page in the book.
func (w *waiter) amend(change func(*page)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	p, err := w.Book.update(w.Step.Name, func(p *page) error {
		if p.Wait.ID != w.id {
			return errOver
		}
		p.turnTo(w.attempt.Request, p.Wait.Serial) // a signal can cross with the start of the wait
		change(p)
		return nil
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

// persist repeats try, whatever its error, and reports whether it succeeded before the wait ended.
func (w *waiter) persist(ctx context.Context, t task, try func() error) bool {
	loop := retry.Loop{Blocked: func(why *failure.Error) { w.report(t, why) }, Pause: w.pause}
	err := loop.Run(ctx, func() error {
		err := try()
		if err == nil || retry.MayPass(err) {
			return err
		}
		return &retry.Obstacle{Failure: failure.From(err)}
	})
	if err == nil {
		w.report(t, nil)
	}
	return err == nil
}
