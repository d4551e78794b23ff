package runner

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/activity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/store"
)

const (
	// agentLag is how long the guest agent may be a goal state behind an early start.
	agentLag = time.Minute
	// savesEvery is the most that a reboot can lose of the time that a request has waited.
	savesEvery = 10 * time.Second
)

// admission finds out whether the waiting request is usable: its settings open, and its list can be had.
// Only then is it let through, so that no other disturbs the settings in force. It is safe for concurrent use.
type admission struct {
	*worker
	// fetched wakes a runner that has nothing to do but to wait for the list.
	fetched chan struct{}
	began   time.Time

	mu   sync.Mutex
	next opener
	list *listFetch
	// timeSaved is when the time that the request has waited was last recorded, or else when it was first seen.
	timeSaved time.Time
}

// listFetch gets a request's list in the background.
type listFetch struct {
	cancel context.CancelFunc
	done   chan struct{}
	// These are set once done is closed.
	fetched store.FetchedList
	steps   []plan.Step
	err     error
}

// wait returns after a tick, or when the list has come.
func (a *admission) wait(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-a.fetched:
	case <-time.After(poll.Interval(tick, a.began)):
	}
}

// reset drops the work on a request that no longer waits.
func (a *admission) reset() {
	if a.list != nil {
		a.list.cancel()
		<-a.list.done
	}
	a.list = nil
	a.next = opener{}
	a.timeSaved = time.Now()
}

// isReady reports whether a request is ready to take over.
func (a *admission) isReady(ctx context.Context) (bool, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	ready, err := a.examine(ctx)
	return ready != nil, err
}

// admit puts the waiting request in force if it is ready.
func (a *admission) admit(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	ready, err := a.examine(ctx)
	if ready == nil || err != nil {
		return err
	}
	event := lifecycle.TookOver{Boot: a.boot, Now: time.Now()}
	var list store.FetchedList
	if a.list != nil {
		list = a.list.fetched
		event.Steps = plan.Names(a.list.steps)
	}
	return a.state.WithQueue(func(q lifecycle.Queue) (err error) {
		if !q.Admits() || !a.next.concerns(q.Waiting) {
			return nil
		}
		records, err := a.state.Steps()
		if err != nil {
			return err
		}
		event.Ran = plan.RequestsThatRan(records)
		if q, err = a.state.RecordLocked(a.state.KeepList(ready.ID, a.next.opened.Content, list), a.unsavedTime(), event); err != nil {
			return err
		}
		a.current = a.next
		a.reset()
		_ = a.Origins.TidyAgentFolder(q) // the next `enable` tries again, and logs a fault
		return nil
	})
}

// offer hands over settings that have been opened already.
func (a *admission) offer(req request.Request, opened *request.Opened) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reset()
	a.next = opener{received: req.Received, opened: opened}
}

// examine returns the waiting request if it is ready to take over, and refuses one that never will be.
func (a *admission) examine(ctx context.Context) (ready *lifecycle.Record, err error) {
	q, err := a.state.Queue()
	if err != nil {
		return nil, err
	}
	waiting := q.Waiting
	if !q.Admits() {
		a.reset()
		return nil, nil
	}
	if !a.next.concerns(waiting) {
		a.reset()
		a.next = newOpener(waiting)
	}
	unsaved := a.unsavedTime()
	if unsaved.Time >= savesEvery {
		if err := a.recordFor(waiting, unsaved); err != nil {
			return nil, err
		}
		a.timeSaved = unsaved.Now
	}
	if a.next.opened == nil {
		if err := a.open(ctx, waiting); a.next.opened == nil || err != nil {
			return nil, err
		}
	}
	if waiting.Digest == "" { // its certificate came late, and it may only repeat the request in force
		digest := a.state.Key().Sum(a.next.opened.Content)
		if err := a.recordFor(waiting, lifecycle.Opened{Boot: a.boot, Digest: digest, Style: a.next.opened.Style}); err != nil {
			return nil, err
		}
		return a.examine(ctx)
	}

	waited := unsaved.Total(waiting)
	late := q.Current != nil && waited >= time.Duration(a.next.opened.Settings.Deadline)
	listed, err := a.hasList(ctx, q)
	switch {
	case ctx.Err() != nil:
		return nil, nil
	case err != nil:
		return nil, a.recordFor(waiting, lifecycle.Refused{Why: failure.From(err)})
	case late && listed:
		return nil, a.recordFor(waiting, lifecycle.Refused{Why: failure.New(failure.DeadlineExceeded,
			"See `afterboot status` for that command, end it if it hangs, and deploy again.",
			"a command of the earlier settings was still running at the deadline")})
	case late:
		why := overdue(a.next.opened.Settings, "fetching its list of steps", waiting.Obstacle)
		return nil, a.recordFor(waiting, lifecycle.Refused{Why: why})
	case !listed, q.WaitingMayBeStale() && waited < agentLag:
		return nil, nil
	case !waiting.Usable && a.list != nil:
		return waiting, a.recordFor(waiting, lifecycle.FoundUsable{})
	}
	return waiting, nil
}

func (a *admission) unsavedTime() lifecycle.Waited {
	now := time.Now()
	return lifecycle.Waited{Now: now, Time: now.Sub(a.timeSaved)}
}

// open makes one try at the waiting request's settings.
func (a *admission) open(ctx context.Context, waiting *lifecycle.Record) error {
	opened, err := a.Origins.Open(ctx, waiting, a.state.Key())
	if err == nil && waiting.Digest == "" {
		err = a.Origins.CheckNew(opened)
	}
	if err == nil {
		a.next.opened = opened
	}
	if err == nil || ctx.Err() != nil {
		return nil
	}
	return a.failedToOpen(&a.next, waiting, failure.From(err))
}

// hasList reports whether the waiting request's steps are known, as far as they need to be. An error is the request's refusal.
// With no good settings to protect, the pass fetches the list, so that a new node is held meanwhile.
func (a *admission) hasList(ctx context.Context, q lifecycle.Queue) (bool, error) {
	needsFetch := a.next.opened.Settings.StepsFrom != nil
	if needsFetch && !q.HasGoodSettings() {
		return true, nil
	}
	if a.list == nil {
		a.list = a.startFetch(ctx, q.Waiting)
		if !needsFetch {
			<-a.list.done
		}
	}
	select {
	case <-a.list.done:
		return a.list.err == nil, a.list.err
	default:
		return false, nil
	}
}

func (a *admission) startFetch(ctx context.Context, waiting *lifecycle.Record) *listFetch {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // it outlasts the pass that starts it
	list := &listFetch{cancel: cancel, done: make(chan struct{})}
	job := a.NewJob(a.state.Store, waiting.Request, a.next.opened)
	var shown *failure.Error
	showObstacle := func(update activity.Update) {
		why := update.Obstacle.Redacted(job.Secrets.Hidden())
		if why != nil && (shown == nil || *shown != *why) {
			shown = why
			_ = a.recordFor(waiting, lifecycle.Obstructed{ID: waiting.ID, Why: why}) // the refusal says it again
		}
	}
	go func() {
		defer a.wake()
		defer close(list.done)
		defer job.Close()
		defer a.recoverPanic(&list.err)
		list.fetched, list.err = job.Steps.FetchList(ctx, showObstacle)
		if list.err == nil {
			list.steps, list.err = job.Steps.List(list.fetched.Content)
		}
		if list.err != nil && !errors.Is(list.err, context.Canceled) {
			list.err = failure.From(list.err).Redacted(job.Secrets.Hidden())
		}
	}()
	return list
}

func (a *admission) wake() {
	select {
	case a.fetched <- struct{}{}:
	default:
	}
}
