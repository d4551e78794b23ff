package wait

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/output"
)

// task is a part of a wait that can meet an obstacle. An earlier one's is the more pressing.
type task int

const (
	describing task = iota
	listening
	notifying
	polling
	tasks
)

// say writes to the step's output. What it quotes must hold no secret.
func (w *waiter) say(format string, args ...any) {
	w.telling.Lock()
	defer w.telling.Unlock()
	_ = output.Say(w.attempt.Stdout, fmt.Sprintf(format+"\n", args...)) // the wait goes on without its log
}

// report sets a task's obstacle, or clears it, and tells how the wait stands.
func (w *waiter) report(of task, why error) {
	w.telling.Lock()
	defer w.telling.Unlock()
	w.obstacles[of] = why
	w.attempt.Describe(w.activity(), w.obstacle())
}

// obstacle returns the most pressing obstacle, with the others as its detail.
func (w *waiter) obstacle() (all *failure.Error) {
	for _, one := range w.obstacles {
		if one == nil {
			continue
		}
		if why := failure.From(one); all == nil {
			all = new(*why)
		} else {
			all = failure.New(all.Code, all.Advice, "%s\nAlso (%s): %s. %s", all, why.Code, why, why.Advice)
		}
	}
	return all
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
	return failure.New(failure.Rejected, "Put that right, then run `afterboot rerun "+w.Step.Name+"` or deploy again.",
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
		if place == "" || w.looking.Err() == nil {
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
