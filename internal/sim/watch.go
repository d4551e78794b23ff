//go:build linux

package sim

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/status"
)

const statusPoll = 10 * time.Millisecond

// Status is what the agent would upload now. With no file yet, that is transitioning.
func (a *Agent) Status() (status.Status, error) {
	path := a.Handler.StatusPath(a.Sequence)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return status.Status{State: status.Transitioning}, nil
	}
	return status.Read(path)
}

// Final says whether Azure would stop waiting at this status.
func Final(s status.Status) bool { return s.State == status.Success || s.State == status.Error }

// Watch polls the status until done accepts it, or until the machine asks for a reboot or to be
// switched off, which it leaves to the caller. It returns the last status that it read.
func (a *Agent) Watch(ctx context.Context, done func(status.Status) bool) (status.Status, PowerRequest, error) {
	for {
		// In this order, so that a request comes with all that was reported before it.
		request := a.Machine.PowerRequest()
		current, err := a.Status()
		if err != nil {
			return current, NoRequest, err
		}
		if done(current) || request != NoRequest {
			return current, request, nil
		}
		if retry.Sleep(ctx, statusPoll) != nil {
			return current, NoRequest, fmt.Errorf("still %s (%q): %w", current.State, current.Message, ctx.Err())
		}
	}
}
