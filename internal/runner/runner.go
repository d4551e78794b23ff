// Package runner is the loop that carries out requests. It asks the two state machines, lifecycle
// and plan, what is next, does that, and records what has happened. It knows no feature.
//
// There is one runner per machine, with a worker for each list that has work.
// A command that changes anything records an event, and makes sure that the list's worker is up.
package runner

import (
	"context"
	"errors"
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/store"
)

// tick is how often the runner looks at the queue and at what it waits for.
const tick = 200 * time.Millisecond

// Why Run can end with work left.
var (
	ErrStopped  = errors.New("stopped before the work was done")
	ErrReplaced = errors.New("another version has been installed")
)

type runner struct {
	home     store.Home
	lock     store.WorkLock
	partsFor func(store.Place) Parts
	floor    *floor
	// due has the lists that are to get a worker, and working has a way to stop each that has one.
	due     map[listname.Name]bool
	working map[listname.Name]context.CancelFunc
	ended   chan ending
	// faults are the errors that workers have ended with.
	faults error
}

// ending is how a list's worker has ended.
type ending struct {
	list listname.Name
	err  error
}

// Run works until no list has anything left to do. If a runner is already up it returns at once.
// Any error but ErrStopped and ErrReplaced is also reported in the status of its list.
func Run(ctx context.Context, m host.Machine, partsFor func(store.Place) Parts) error {
	home := store.HomeOn(m)
	r := &runner{
		home: home, lock: home.RunnerLock(), partsFor: partsFor, floor: newFloor(),
		due: map[listname.Name]bool{}, working: map[listname.Name]context.CancelFunc{}, ended: make(chan ending),
	}
	defer r.lock.Close()
	if sole, err := r.begin(); !sole {
		return err
	}
	home.EndLeftovers(m)
	for start := time.Now(); ; {
		r.startWorkers(ctx)
		r.awaitNews(poll.Interval(tick, start))
		if over, err := r.takeCalls(ctx); over {
			return err
		}
	}
}

// begin finds the lists and becomes the runner in one step, so that no removal can come between.
func (r *runner) begin() (sole bool, err error) {
	err = r.home.Locked(func() error {
		for _, place := range r.home.Lists() {
			r.due[place.Name] = true
		}
		if len(r.due) == 0 {
			return nil
		}
		if sole, err = r.lock.Take(); sole {
			_, _ = r.home.TakeCalls() // one that stays is only answered again
		}
		return err
	})
	return sole, err
}

func (r *runner) startWorkers(ctx context.Context) {
	for name := range r.due {
		place := r.home.Place(name)
		if ctx.Err() != nil || r.working[name] != nil || place.IsBeingRemoved() {
			continue
		}
		delete(r.due, name)
		ctx, stop := context.WithCancel(ctx)
		r.working[name] = stop
		go func() { r.ended <- ending{name, work(ctx, r.partsFor(place), r.floor)} }()
	}
}

// awaitNews returns when a worker has ended, or after a pause.
func (r *runner) awaitNews(pause time.Duration) {
	select {
	case end := <-r.ended:
		r.working[end.list]()
		delete(r.working, end.list)
		if errors.Is(end.err, ErrStopped) { // a removal can itself be cut off, and the list then goes on
			r.due[end.list] = true
		} else {
			r.faults = errors.Join(r.faults, end.err)
		}
	case <-time.After(pause):
	}
}

// takeCalls notes the lists that commands have asked for. If no work is left it gives up the runner's lock, in one step with finding that out.
func (r *runner) takeCalls(ctx context.Context) (over bool, err error) {
	isIdle := len(r.working) == 0
	switch {
	case isIdle && ctx.Err() != nil && len(r.due) > 0:
		return true, ErrStopped
	case isIdle && errors.Is(r.faults, ErrReplaced):
		return true, ErrReplaced
	case !isIdle && !r.home.HasCalls():
		return false, nil
	}
	err = r.home.Locked(func() error {
		called, err := r.home.TakeCalls()
		if err != nil {
			return err
		}
		for _, name := range called {
			r.answer(name)
		}
		if isIdle && len(r.due) == 0 {
			over = true
			return r.lock.Release()
		}
		return nil
	})
	return over || (isIdle && err != nil), errors.Join(r.faults, err)
}

// answer gives a list a worker, or stops the one that it has if the call is a removal's.
// A worker that has begun since the call needs no other behind it, which would try again what that one has given up.
func (r *runner) answer(name listname.Name) {
	place := r.home.Place(name)
	stop := r.working[name]
	if stop != nil && place.IsBeingRemoved() {
		stop()
	} else if atWork, _ := place.IsAtWork(); stop != nil && atWork {
		return
	}
	r.due[name] = true
}
