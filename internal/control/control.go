// Package control is what the commands do: each leaves its wish in the queue and makes sure that the runner is up, or only looks.
package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/node"
	"github.com/afterboot/afterboot/internal/origin"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/reporter"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/store"
)

// watchEvery is how often a command looks at what it waits for.
const watchEvery = 50 * time.Millisecond

// Control steers the list in one place.
type Control struct {
	Machine host.Machine
	Place   store.Place
	Origins origin.Origins
	Cluster node.Cluster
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

// change calls fn under the lock, with this VM's state ready to be written. With create, it starts that state if there is none.
func (c Control) change(create bool, fn func(*reporter.Reporter, lifecycle.Queue) error) (state *reporter.Reporter, err error) {
	err = c.Place.Locked(func() error {
		s, err := store.Claim(c.Machine, c.Place)
		if errors.Is(err, store.ErrNone) && create {
			s, err = c.create()
		}
		if err != nil {
			return err
		}
		state = reporter.New(s, c.Origins.Deliver)
		q, err := s.Queue() // which finds any damage, before anything is changed
		if err != nil {
			return err
		}
		if err := c.takeOverFromRunner(state); err != nil {
			return err
		}
		return fn(state, q)
	})
	return state, err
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

// takeOverFromRunner does what falls to a command while no runner is up. The caller must have the lock.
func (c Control) takeOverFromRunner(state *reporter.Reporter) error {
	if state.AwaitsMigration() { // first, so that the runner which is installed can always read the state
		if err := c.Machine.Install(); err != nil {
			return err
		}
	}
	if up, err := c.Place.RunnerIsUp(); up || err != nil {
		return err
	}
	state.EndProgress()
	return state.Migrate()
}

// wake starts the runner if there is work and none is up. It asks more than once,
// because the service manager ignores the request while the previous runner is still exiting.
func (c Control) wake(ctx context.Context, state *reporter.Reporter) error {
	const tries, patience = 4, 500 * time.Millisecond
	if state.AwaitsMigration() { // an older runner may be leaving, without having seen that it has been replaced
		retry.Pause(ctx, patience)
	}
	for try := 0; ; try++ {
		if needed, err := c.needsRunner(state); !needed || err != nil || try == tries {
			return err // after all tries the start is still queued, behind the network
		}
		if err := c.Machine.StartRunner(); err != nil {
			return fmt.Errorf("cannot start the runner: %w", err)
		}
		_ = poll.Until(ctx, 2*time.Millisecond, patience, func() (bool, error) {
			needed, err := c.needsRunner(state)
			return !needed, err
		})
	}
}

func (c Control) needsRunner(state *reporter.Reporter) (needed bool, err error) {
	boot, err := c.Machine.BootID()
	if err != nil {
		return false, err
	}
	err = c.Place.Locked(func() error {
		if up, err := c.Place.RunnerIsUp(); up || err != nil {
			return err
		}
		q, err := state.Queue()
		needed = q.Task(boot) != lifecycle.Rest || state.AwaitsMigration()
		return err
	})
	return needed, err
}
