package control

import (
	"context"
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/retry"
)

const (
	// signalWait is how long an application's manager gets to act on a signal that has reached its command first.
	signalWait = 30 * time.Second
	// shutdownWait is how long the shutdown for a list's reboot gets to begin. That of a deferred reboot may not for hours.
	shutdownWait = 15 * time.Second
)

// Attach ties `apply` or `remove` to the manager of a VM Application. It does nothing for another carrier, or for nil.
//
// The manager takes any exit for the result. It calls again only if a shutdown reaches it first.
// So the context outlasts a signal until the manager has gone, and leave does not return while the machine goes down.
func (c Control) Attach(signalled context.Context, carrier *host.Carrier) (ctx context.Context, leave func()) {
	if !carrier.IsApplication() {
		return signalled, func() {}
	}
	_ = c.Machine.EndLastAtShutdown() // if that fails, the shutdown may still reach the manager first
	managed, managerHasGone := context.WithCancel(context.WithoutCancel(signalled))
	go func() {
		_ = poll.Until(managed, watchEvery, 0, func() (bool, error) { return !c.Machine.Alive(carrier.Process), nil })
		managerHasGone()
	}()
	ctx, stop := context.WithCancel(managed)
	context.AfterFunc(signalled, func() {
		retry.Pause(ctx, signalWait)
		stop()
	})
	return ctx, func() {
		defer managerHasGone()
		if signalled.Err() != nil {
			<-ctx.Done()
		}
		c.outstayShutdown(managed)
	}
}

// outstayShutdown returns at once unless the machine is going down, or is about to.
func (c Control) outstayShutdown(ctx context.Context) {
	_ = poll.Until(ctx, watchEvery, shutdownWait, func() (bool, error) { return !c.anyListReboots(), nil })
	if c.Machine.ShuttingDown() {
		_ = poll.Until(ctx, time.Second, 0, func() (bool, error) { return c.Machine.StaysUp() && !c.Machine.ShuttingDown(), nil })
	}
}

func (c Control) anyListReboots() bool {
	s, err := c.look()
	if err != nil {
		return false
	}
	for _, list := range append(s.Neighbours(), s.Store) {
		q, _ := list.Queue() // damage is that list's own to report
		if q.Current != nil && q.Current.Activity == lifecycle.Rebooting && q.Current.Boot == s.boot {
			return true
		}
	}
	return false
}
