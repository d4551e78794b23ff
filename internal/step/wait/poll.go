package wait

import (
	"context"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/trust"
)

const (
	// Polls are 4 to 6 s apart, so that a scale set's nodes do not keep in step.
	pollPause  = 4 * time.Second
	pollJitter = 2 * time.Second
	// remembered is how many polled answers a step knows again.
	remembered = 32
)

func namesNode(template string) bool {
	return strings.Contains(template, "{vmId}") || strings.Contains(template, "{vmName}")
}

func (e entry) pollURL(template string) string {
	// Escaped so as to mean the same in a path and in a query.
	escape := func(value string) string { return strings.ReplaceAll(url.QueryEscape(value), "+", "%20") }
	return strings.NewReplacer("{vmId}", escape(e.Node.VMID), "{vmName}", escape(e.Node.VMName), "{waitId}", escape(e.ID)).Replace(template)
}

// shownPollURL has no credential. It is empty if there is no URL, or it cannot be filled in yet.
func (e entry) shownPollURL(template string) string {
	if template == "" || namesNode(template) && e.Node.VMID == "" {
		return ""
	}
	return trust.Display(e.pollURL(template))
}

// poll reads the URL until the wait is over. Nothing that it finds, short of an answer, ends the wait.
func (w *waiter) poll(ctx context.Context) {
	began := time.Now().Add(-time.Since(w.current().Started)) // from here on, setting the clock does not move it
	if namesNode(w.Step.Wait.Poll) && !w.describe(ctx) {
		return
	}
	for w.current().isOpen() {
		waited := time.Since(began)
		glimpse, err := w.Fetcher.Peek(ctx, w.current().pollURL(w.Step.Wait.Poll), maxReply+1)
		var why error
		switch {
		case err == nil:
			why = w.consider(ctx, glimpse, waited)
		case failure.Has(err, failure.FileNotFound):
			why = w.noteFirstLook(firstLook{Held: noAnswer})
		default:
			cause := failure.From(err)
			why = failure.New(failure.PollFailed, cause.Advice, "%s", cause).Redacted(w.secrets)
		}
		if ctx.Err() != nil {
			return
		}
		w.endFirstLook()
		w.report(polling, why)
		w.pause(ctx, pollPause+rand.N(pollJitter)+retry.WaitAfter(err))
	}
}

// consider takes what the URL holds as the answer, or says why not. Waited is how long the wait had lasted when it asked.
func (w *waiter) consider(ctx context.Context, glimpse fetch.Glimpse, waited time.Duration) error {
	shown := w.current().shownPollURL(w.Step.Wait.Poll)
	if fetch.IsWebPage(glimpse.Body) { // which may stand before an old answer, so it is no first look
		return failure.New(failure.PollFailed, "Use a URL that gives the answer itself, with no sign-in or other page before it.",
			"%s holds no answer: it is a web page, not a JSON object", shown)
	}
	r, err := parseReply(glimpse.Body)
	look := w.lookAt(glimpse, r, waited)
	if why := w.noteFirstLook(look); why != nil {
		return why
	}
	if err != nil {
		return failure.New(failure.PollFailed, `Put {"result": "success"} or {"result": "failure"} there, and until then answer 404.`,
			"%s holds no answer: %v", shown, err)
	}
	if r.VMID != "" && !w.describe(ctx) {
		return nil
	}
	if err := r.isFor(w.id, w.current().Node.VMID); err != nil {
		return failure.New(failure.PollFailed, "Replace it with this VM's answer for waitId "+w.id+".", "the answer at %s is not taken: %v", shown, err)
	}

	place := shown
	if strings.Contains(w.Step.Wait.Poll, "{waitId}") {
		place = w.id // it may be in the query, which is not shown
	}
	mark := w.key.Sum("polled", place, glimpse.ETag, string(glimpse.Body))
	isAddressed := r.VMID != "" || r.WaitID != "" || !isShared(w.Step.Wait.Poll)
	var refusal string
	err = w.amend(func(p *page) {
		switch {
		case slices.Contains(p.Taken, mark):
			refusal = "an earlier wait of this step took it, and it has not changed since"
		case !isAddressed && !p.Wait.FirstLook.precedes(look, glimpse):
			refusal = "it has no vmId or waitId and may be older than this wait, so it could be another VM's"
		case p.Wait.isOpen():
			p.Wait.Answer, p.Wait.Way = w.answerIn(r), byPoll
			p.Taken = slices.Concat(p.Taken[max(0, len(p.Taken)+1-remembered):], []string{mark})
		}
	})
	if err == nil && refusal != "" {
		return failure.New(failure.PollFailed, `Write a new answer there, with "waitId": "`+w.id+`" in it.`,
			"the answer at %s is not taken: %s", shown, refusal)
	}
	return err
}
