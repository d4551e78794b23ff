// Package control is what the commands do: each records an event and makes sure that the runner is up, or only looks.
package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/job"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/node"
	"github.com/afterboot/afterboot/internal/origin"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/publish"
	"github.com/afterboot/afterboot/internal/reporter"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/store"
)

// watchEvery is how often a command looks at what it waits for.
const watchEvery = 50 * time.Millisecond

// Control steers one list.
type Control struct {
	Machine    host.Machine
	Place      store.Place
	Origins    origin.Origins
	Cluster    node.Cluster
	TurnStores job.TurnStores
	Outputs    job.Outputs
	// Version is this program's.
	Version string
}

// On returns the control of a machine's default list.
func On(m host.Machine, cluster node.Cluster) Control {
	return Control{Machine: m, Cluster: cluster, TurnStores: (*job.Job).TurnStore, Outputs: (*job.Job).Output}.For(listname.Default)
}

// For returns the control of another list on the same machine.
func (c Control) For(name listname.Name) Control {
	c.Place = store.HomeOn(c.Machine).Place(name)
	c.Origins = origin.Origins{Machine: c.Machine, Place: c.Place}
	return c
}

// open opens this VM's state, and changes nothing.
func (c Control) open() (*reporter.Reporter, error) {
	vm, err := c.Machine.VMID()
	if err != nil {
		return nil, err
	}
	s, err := store.Open(c.Place, vm)
	if err != nil {
		return nil, err
	}
	return reporter.New(s, c.Origins.Deliver), nil
}

// state is this VM's state as one command sees it.
type state struct {
	*reporter.Reporter
	boot string
	// queue is as it was read, or as record has left it.
	queue lifecycle.Queue
}

// read finds any damage, since it reads the queue.
func (c Control) read(r *reporter.Reporter) (s *state, err error) {
	s = &state{Reporter: r}
	if s.boot, err = c.Machine.BootID(); err != nil {
		return nil, err
	}
	s.queue, err = r.Queue()
	return s, err
}

// look opens and reads this VM's state, and changes nothing.
func (c Control) look() (*state, error) {
	r, err := c.open()
	if err != nil {
		return nil, err
	}
	return c.read(r)
}

// record saves an event in one move with another change, which may be nil. The caller must have the lock.
func (s *state) record(with store.Change, event lifecycle.Event) (err error) {
	s.queue, err = s.RecordLocked(with, event)
	return err
}

// change calls fn under the lock, with this VM's state ready to be written. With create, it starts that state if there is none.
func (c Control) change(create bool, fn func(*state) error) (s *state, err error) {
	err = c.Place.Locked(func() error {
		claimed, err := store.Claim(c.Machine, c.Place)
		if errors.Is(err, store.ErrNone) && create {
			claimed, err = c.create()
		}
		if err != nil {
			return err
		}
		if s, err = c.read(reporter.New(claimed, c.Origins.Deliver)); err != nil {
			return err
		}
		if err := c.takeOverFromRunner(s); err != nil {
			return err
		}
		return fn(s)
	})
	return s, err
}

func (c Control) create() (*store.Store, error) {
	if err := durable.MkdirAll(c.Place.StateDir, 0o711); err != nil {
		return nil, err
	}
	vm, err := c.Machine.VMID()
	if err != nil {
		return nil, err
	}
	if _, err := store.Create(c.Place, vm); err != nil {
		return nil, err
	}
	return store.Claim(c.Machine, c.Place)
}

// takeOverFromRunner does what falls to a command while the runner is not at work on the list. The caller must have the lock.
func (c Control) takeOverFromRunner(s *state) error {
	if s.AwaitsMigration() { // first, so that the runner which is installed can always read the state
		if err := c.Machine.Install(); err != nil {
			return err
		}
	}
	if atWork, err := c.Place.IsAtWork(); atWork || err != nil {
		return err
	}
	s.EndProgress()
	return s.Migrate()
}

func (c Control) isAtWork() (atWork bool, err error) {
	err = c.Place.Locked(func() error {
		atWork, err = c.Place.IsAtWork()
		return err
	})
	return atWork, err
}

// wake starts the runner if there is work and none is up. It asks more than once,
// because the service manager ignores the request while the previous runner is still exiting.
func (c Control) wake(ctx context.Context, s *state) error {
	const tries, patience = 4, 500 * time.Millisecond
	if s.AwaitsMigration() { // an older runner may be leaving, without having seen that it has been replaced
		retry.Pause(ctx, patience)
	}
	for range tries {
		if served, err := c.isServed(s); served || err != nil {
			return err
		}
		if err := c.Machine.StartRunner(); err != nil {
			return fmt.Errorf("cannot start the runner: %w", err)
		}
		_ = poll.Until(ctx, 2*time.Millisecond, patience, func() (bool, error) { return c.isServed(s) })
	}
	return nil // the start is still queued, behind the network
}

// isServed reports whether the list has no work, or a runner that will see to it. It calls one that is busy with other lists.
func (c Control) isServed(s *state) (served bool, err error) {
	err = s.WithQueue(func(q lifecycle.Queue) error {
		hasWork := q.Task(s.boot) != lifecycle.Rest || s.AwaitsMigration() || publish.HasNews(s.Store)
		atWork, err := s.IsAtWork()
		if !hasWork || atWork || err != nil {
			served = true
			return err
		}
		if served, err = s.Home.RunnerIsUp(); !served || err != nil {
			return err
		}
		return s.Call()
	})
	return served, err
}
