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

// A reboot's delay for other work has bounds, since that work may hang, or may in turn be waiting for the run.
const (
	longestCarrierDelay = 15 * time.Minute
	longestDelay        = 30 * time.Minute
	// shortestDelay stands even against a nearer deadline, whose failure destroys nothing.
	shortestDelay = 10 * time.Minute
	// timeAfterDelay is how much of the deadline a delay tries to leave for the reboot and the steps after it.
	timeAfterDelay = 10 * time.Minute
)

// rebootDelay is one reboot's wait for whatever else is setting the machine up.
type rebootDelay struct {
	step    string
	began   time.Time
	limit   time.Duration
	carrier carrierWatch
}

func (p *pass) newRebootDelay(name string) *rebootDelay {
	delay := &rebootDelay{step: name, began: time.Now(), limit: longestDelay}
	if run := p.ledger.read(); !run.Reported {
		left := time.Duration(p.settings.Deadline) - spentByNow(run)
		delay.limit = min(max(left-timeAfterDelay, shortestDelay), longestDelay)
	}
	return delay
}

// awaitOtherWork returns when a reboot would cut nothing off, or has been delayed for long enough.
func (p *pass) awaitOtherWork(life lifetimes, delay *rebootDelay) error {
	return poll(life.waits, tick, 0, func() (bool, error) {
		q, err := p.inbox.queue() // each time, since `enable` or `apply` may join the run
		if err != nil {
			return true, err
		}
		// Until then Azure may not have heard that the VM is provisioned, and a reboot could fail its creation.
		if q.Current.Early != nil && !p.machine.CloudInitFinished() {
			p.board.delayReboot(delay.step, "waiting to reboot until cloud-init has finished or the guest agent has started")
			return false, nil
		}
		delay.carrier.look(p.machine, *q.Current, p.world.Boot)
		until := delay.until(p.machine)
		switch {
		case until == "" && delay.carrier.running:
			p.noteCutOff(delay.step, longestCarrierDelay, delay.carrier.name+" has finished")
		case until == "":
		case time.Since(delay.began) >= delay.limit:
			p.noteCutOff(delay.step, delay.limit, until)
		default:
			p.board.delayReboot(delay.step, "waiting to reboot until "+until)
			return false, nil
		}
		return true, nil
	})
}

// until says what must happen before the machine may reboot, or returns "".
func (d *rebootDelay) until(m Machine) string {
	awaitsCarrier := time.Since(d.carrier.came) < longestCarrierDelay
	if awaitsCarrier && d.carrier.running {
		return d.carrier.name + " has finished"
	}
	if m.CloudInitAtWork() {
		return "cloud-init has finished"
	}
	if lock, held := m.HeldPackageLock(); held {
		return lock.String() + " is free"
	}
	if awaitsCarrier && time.Now().Before(d.carrier.reported) {
		return "the guest agent has had time to report on " + d.carrier.name
	}
	return ""
}

// carrierWatch follows the carrier of the latest submission. It is zero if this boot has none.
type carrierWatch struct {
	name     string
	received time.Time // tells submissions apart
	came     time.Time
	running  bool
	reported time.Time // when its status should have reached Azure
}

func (w *carrierWatch) look(m Machine, req request.Request, boot string) {
	carrier := req.Carrier
	if carrier == nil || carrier.Boot != boot {
		*w = carrierWatch{}
		return
	}
	now := time.Now()
	if w.came.IsZero() || !w.received.Equal(req.Received) {
		*w = carrierWatch{name: carrier.Name, received: req.Received, came: now, reported: now.Add(carrier.Grace)}
	}
	w.running = m.Alive(carrier.Process)
	if w.running {
		w.reported = now.Add(carrier.Grace)
	}
}

// cutOff is the warning about a reboot that did not wait to the end. It is stored, as the final status comes in a later boot.
type cutOff struct {
	Request int    `json:"request"`
	Warning string `json:"warning"`
}

const cutOffRecord = "cutoff"

func (p *pass) noteCutOff(name string, waited time.Duration, until string) {
	warning := fmt.Sprintf("the reboot for step %q went ahead after %s of waiting until %s, so that work may have been cut off",
		name, waited.Round(time.Minute), until)
	log := p.log.WithFields(logrus.Fields{EventField: "Reboot", "step": name})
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
