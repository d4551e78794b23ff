package runner

import (
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/settings"
)

type provisioning interface {
	Awaited(condition string) string
	CloudInitFinished() bool
	Alive(host.ProcessID) bool
}

// carrierWait bounds how long a reboot waits for a carrier, whose script may in turn be waiting for the run.
const carrierWait = 15 * time.Minute

// awaitProvisioning keeps a reboot from cutting off whatever is still provisioning the machine.
func (p *pass) awaitProvisioning(life lifetimes, name string) error {
	var wait provisioningWait
	return poll(life.waits, tick, 0, func() (bool, error) {
		q, err := p.inbox.queue() // each time, since `enable` or `apply` may join the run
		if err != nil {
			return true, err
		}
		until := wait.until(p.machine, *q.Current, p.world.Boot)
		if until != "" {
			p.board.holdReboot(name, "waiting to reboot until "+until)
		}
		return until == "", nil
	})
}

// provisioningWait is one reboot's wait. It starts over with each submission, which may have a carrier of its own.
type provisioningWait struct {
	received    time.Time
	began, busy time.Time // busy is when the carrier was last seen
}

// until says what must happen before the machine may reboot, or returns "".
func (w *provisioningWait) until(m Machine, req request.Request, boot string) string {
	if req.Early != nil && !m.CloudInitFinished() {
		return "cloud-init has finished or the guest agent has started"
	}
	c, now := req.Carrier, time.Now()
	if c == nil || c.Boot != boot {
		return ""
	}
	if !w.received.Equal(req.Received) {
		*w = provisioningWait{received: req.Received, began: now, busy: now}
	}
	switch {
	case now.Sub(w.began) >= carrierWait:
	case m.Alive(c.Process):
		w.busy = now
		return c.Name + " has finished"
	case m.Awaited(settings.WaitCloudInit) != "": // an extension may run beside it
		return "cloud-init has finished"
	case now.Sub(w.busy) < c.Grace:
		return "the guest agent has had time to report on " + c.Name
	}
	return ""
}
