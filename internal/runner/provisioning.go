package runner

import (
	"fmt"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/request"
)

type provisioning interface {
	Awaited(condition string) string
	CloudInitAtWork() bool
	CloudInitFinished() bool
	HeldPackageLock() (host.PackageLock, bool)
	Alive(host.ProcessID) bool
}

// A reboot's wait for other work has bounds, since that work may hang, or may in turn be waiting for the run.
const (
	longestCarrierWait = 15 * time.Minute
	longestRebootHold  = 30 * time.Minute
	// shortestRebootHold stands even against a nearer deadline, whose failure destroys nothing.
	shortestRebootHold = 10 * time.Minute
	// timeAfterHold is how much of the deadline a hold tries to leave for the reboot and the steps after it.
	timeAfterHold = 10 * time.Minute
)

// awaitProvisioning keeps a reboot from cutting off whatever else is setting the machine up.
func (p *pass) awaitProvisioning(life lifetimes, name string) error {
	return p.awaitHold(life, p.newRebootHold(name))
}

// rebootHold is one reboot's wait for other work.
type rebootHold struct {
	step  string
	began time.Time
	limit time.Duration

	// The wait for a carrier starts over with each submission, which may have one of its own.
	received    time.Time
	carrierCame time.Time
	carrierSeen time.Time
}

func (p *pass) newRebootHold(name string) *rebootHold {
	hold := &rebootHold{step: name, began: time.Now(), limit: longestRebootHold}
	if run := p.ledger.read(); !run.Reported {
		left := time.Duration(p.settings.Deadline) - spentByNow(run)
		hold.limit = min(max(left-timeAfterHold, shortestRebootHold), longestRebootHold)
	}
	return hold
}

func (p *pass) awaitHold(life lifetimes, hold *rebootHold) error {
	return poll(life.waits, tick, 0, func() (bool, error) {
		q, err := p.inbox.queue() // each time, since `enable` or `apply` may join the run
		if err != nil {
			return true, err
		}
		// Until then Azure may not have heard that the VM is provisioned, and a reboot could fail its creation.
		if q.Current.Early != nil && !p.machine.CloudInitFinished() {
			p.board.holdReboot(hold.step, "waiting to reboot until cloud-init has finished or the guest agent has started")
			return false, nil
		}
		until := hold.until(p.machine, *q.Current, p.world.Boot)
		if until == "" {
			return true, nil
		}
		if time.Since(hold.began) >= hold.limit {
			p.noteCutOff(hold, until)
			return true, nil
		}
		p.board.holdReboot(hold.step, "waiting to reboot until "+until)
		return false, nil
	})
}

// until says what must happen before the machine may reboot, or returns "".
func (h *rebootHold) until(m Machine, req request.Request, boot string) string {
	now := time.Now()
	if !h.received.Equal(req.Received) {
		h.received = req.Received
		h.carrierCame = now
		h.carrierSeen = now
	}
	carrier := req.Carrier
	awaitsCarrier := carrier != nil && carrier.Boot == boot && now.Sub(h.carrierCame) < longestCarrierWait
	if awaitsCarrier && m.Alive(carrier.Process) {
		h.carrierSeen = now
		return carrier.Name + " has finished"
	}
	if m.CloudInitAtWork() {
		return "cloud-init has finished"
	}
	if lock, held := m.HeldPackageLock(); held {
		return lock.String() + " is free"
	}
	if awaitsCarrier && now.Sub(h.carrierSeen) < carrier.Grace {
		return "the guest agent has had time to report on " + carrier.Name
	}
	return ""
}

// cutOff is the warning about a reboot that did not wait to the end. It is stored, as the final status comes in a later boot.
type cutOff struct {
	Request int    `json:"request"`
	Warning string `json:"warning"`
}

const cutOffRecord = "cutoff"

func (p *pass) noteCutOff(hold *rebootHold, until string) {
	warning := fmt.Sprintf("the reboot for step %q went ahead after %s of waiting until %s, so that work may have been cut off",
		hold.step, hold.limit.Round(time.Minute), until)
	log := p.log.WithFields(logrus.Fields{EventField: "Reboot", "step": hold.step})
	log.Warn(warning)
	p.board.warn(warning)
	if err := checkpoint.Save(p.store, cutOffRecord, cutOff{Request: p.world.Request, Warning: warning}); err != nil {
		log.WithError(err).Warn("cannot keep that warning for the final status")
	}
}

// recallCutOff puts the warning from an earlier boot of this request back into the status.
func (p *pass) recallCutOff() {
	noted, err := checkpoint.Load[cutOff](p.store, cutOffRecord)
	if err == nil && noted.Request == p.world.Request {
		p.board.warn(noted.Warning)
	}
}
