package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/reserve"
)

// The records that this package keeps in the checkpoint, besides those of the run and the steps.
const (
	queueRecord  = "queue"
	reportRecord = "report"
	listRecord   = "list"
)

// ErrNothingYet means that this VM has never been given settings.
var ErrNothingYet = checkpoint.ErrNone

// desk is the state that the runner shares with the commands that talk to it.
type desk struct {
	machine Machine
	store   *checkpoint.Store
}

func checkpointDir(m Machine) string { return filepath.Join(m.StateDir(), "checkpoint") }
func cacheDir(m Machine) string      { return filepath.Join(m.StateDir(), "cache") }
func imagesDir(m Machine) string     { return filepath.Join(m.StateDir(), "images") }

func loginDir(m Machine) string { return filepath.Join(m.RunDir(), "registry-login") }

// endLeftovers does away with what a command has if its runner died.
func endLeftovers(m Machine) {
	m.EndLeftovers()
	_ = m.RemoveTree(loginDir(m)) // it is in memory, and gone with this boot at the latest
}

// openDesk opens this VM's state, and changes nothing.
func openDesk(m Machine) (desk, error) {
	vm, err := m.VMID()
	if err != nil {
		return desk{}, err
	}
	store, err := checkpoint.Open(checkpointDir(m), vm)
	return desk{m, store}, err
}

// createDesk opens this VM's state or starts it.
func createDesk(m Machine) (d desk, err error) {
	err = locked(m, func() error {
		d, err = claimDesk(m)
		if errors.Is(err, ErrNothingYet) {
			d, err = newDesk(m)
		}
		if err != nil {
			return err
		}
		return d.findDamage()
	})
	return d, err
}

func newDesk(m Machine) (desk, error) {
	if err := durable.MkdirAll(m.StateDir(), 0o711); err != nil {
		return desk{}, err
	}
	vm, err := m.VMID()
	if err != nil {
		return desk{}, err
	}
	if _, err := checkpoint.Create(checkpointDir(m), vm); err != nil {
		return desk{}, err
	}
	return claimDesk(m)
}

// findDamage fails for damage in any record but the report, which can be worked out again.
func (d desk) findDamage() error { return d.store.Verify(reportRecord) }

// dropState forgets all that has run, but leaves the steps' folders. What else cannot be removed is only left over.
func dropState(m Machine) (leftOver, err error) {
	if err := checkpoint.Destroy(checkpointDir(m)); err != nil {
		return nil, err
	}
	return errors.Join(m.RemoveTree(cacheDir(m)), m.RemoveTree(imagesDir(m)), m.RemoveTree(output.Dir(m.StateDir()))), nil
}

// locked runs fn while no other process changes the queue or writes a status. It is never held for long.
func locked(m Machine, fn func() error) error {
	if err := durable.MkdirUnsynced(m.RunDir(), 0o711); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(m.RunDir(), "queue.lock"))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("cannot lock the queue: %w", err)
	}
	defer lock.Close()
	return fn()
}

// runnerLock is held by the runner for as long as it lives, and by a removal. The runner takes and releases it
// only while locked, so whoever adds work either finds the runner gone or is sure that it will look again.
func runnerLock(m Machine) *flock.Flock { return flock.New(filepath.Join(m.RunDir(), "runner.lock")) }

// claim takes the runner's lock if it is free, and notes who has it. It must be called while locked.
func claim(m Machine, lock *flock.Flock) (taken bool, err error) {
	if taken, err = lock.TryLock(); !taken || err != nil {
		return taken, err
	}
	return true, os.WriteFile(pidFile(m), []byte(strconv.Itoa(os.Getpid())), 0o600)
}

// runnerIsUp must be called while locked.
func runnerIsUp(m Machine) (bool, error) {
	lock := runnerLock(m)
	defer lock.Close()
	free, err := lock.TryLock()
	return !free, err
}

func (d desk) queue() (queue, error) { return checkpoint.Load[queue](d.store, queueRecord) }

// queueInForce is queue for a pass, whose request cannot have left it.
func (d desk) queueInForce() (queue, error) {
	q, err := d.queue()
	if err == nil && q.Current == nil {
		err = failure.New(failure.StateUnreadable, "Run `afterboot clean` and update the extension, after which every step runs again.",
			"the state in %s was deleted during the run", d.machine.StateDir())
	}
	return q, err
}

// update changes the queue while locked.
func (d desk) update(change func(*queue) error) error {
	return locked(d.machine, func() error {
		q, err := d.queue()
		if err != nil {
			return err
		}
		if err := change(&q); err != nil {
			return err
		}
		return checkpoint.Save(d.store, queueRecord, q)
	})
}

// report returns the latest report on the current request. It can be worked out
// again, so one that is damaged, or that a crash kept from being written, is no error.
func (d desk) report() (report.Report, error) {
	run, err := d.store.Run()
	if err != nil {
		return report.Report{}, err
	}
	if r, err := checkpoint.Load[report.Report](d.store, reportRecord); err == nil && r.Request == run.Request {
		if run.Untold {
			r.Fail(run.Failure)
		}
		return r, nil
	}
	r := report.New(request.Request{ID: run.Request}, report.Running)
	if run.Failure != nil {
		r.Fail(run.Failure)
	} else if run.Answered {
		r.State = report.Succeeded
	}
	return r, nil
}

// publish stores a report on the current request and passes it to the guest agent. It must be called while locked.
// The agent hears first, so that whoever finds a report stored need not wonder whether a crash kept it from the agent.
func (d desk) publish(q *queue, r report.Report) error {
	var told error
	if !q.Waiting.sharesStatus(*q.Current) && !q.Refused.sharesStatus(*q.Current) {
		told = tell(*q.Current, r)
	}
	return errors.Join(told, d.saveReport(r))
}

// saveReport drops the steps if there is no room for them, since they can outgrow the reserve.
func (d desk) saveReport(r report.Report) error {
	err := checkpoint.Save(d.store, reportRecord, r)
	if reserve.Full(err) && len(r.Steps) > 1 {
		r.Steps = []report.Step{}
		return checkpoint.Save(d.store, reportRecord, r)
	}
	return err
}

// tell writes a request's status file, if it has one.
func tell(req request.Request, r report.Report) error {
	if req.Agent == nil {
		return nil
	}
	// The folder goes with an upgrade. The new version's `enable` names another and fills it.
	if err := writeStatus(req.Agent.StatusFile, r); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// amend changes the report on the current request. It must be called while locked.
func (d desk) amend(q *queue, change func(*report.Report)) error {
	r, err := d.report()
	if err != nil {
		r = report.New(*q.Current, report.Running)
	}
	change(&r)
	return d.publish(q, r)
}

func pidFile(m Machine) string { return filepath.Join(m.RunDir(), "runner.pid") }
