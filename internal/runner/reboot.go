package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

type power interface {
	BootID() (string, error)
	Uptime() time.Duration
	Reboot(env host.Env) error
	RebootRequired(env host.Env) bool
	FlagReboot() error
	ShuttingDown() bool
}

const (
	// rebootWait is how long a reboot may be refused, and how long a shutdown may then take to begin.
	rebootWait = 5 * time.Minute
	// refusalPause lies between two requests for a reboot.
	refusalPause = 2 * time.Second
)

// mayReboot returns the failure if the request has had all its reboots.
func (p *pass) mayReboot(name string) *failure.Error {
	if p.ledger.read().Reboots < p.settings.MaxReboots {
		return nil
	}
	why := failure.New(failure.TooManyReboots, "Make the step stop asking for reboots, or raise maxReboots.",
		"it needs a reboot, and maxReboots (%d) is used up", p.settings.MaxReboots)
	why.Step = name
	return why
}

// mayStart returns the failure if a step's script would reboot the machine when it must not.
func (p *pass) mayStart(s settings.Step) *failure.Error {
	switch {
	case s.Reboot != settings.RebootItself:
		return nil
	case defersReboots(p.settings, p.keeper):
		return failure.New(failure.RebootDeferred, `Drain the node and set "reboots": "allow", or use "reboot": "after".`,
			"it would reboot a node that is serving, so it was not started")
	}
	return p.mayReboot(s.Name)
}

// reboot brings about the reboot that a step is owed, and waits to be stopped by it. It never returns nil.
func (p *pass) reboot(life lifetimes, name string) error {
	itself := p.world.Records[name].RebootsItself
	p.finishUploads(life.runner)
	if err := p.boundary(life); err != nil {
		return err
	}
	if err := p.machine.CanRunPrograms(); err != nil { // after the reboot nobody would be left to say so
		why := failure.New(failure.MachineError, "Allow programs there and reboot the machine yourself, and the run goes on.",
			"it needs a reboot, which the run would not survive: %v", err)
		why.Step = name
		return why
	}
	hold := p.newRebootHold(name)
	if !itself { // which has been through this before its attempt
		deferred := defersReboots(p.settings, p.keeper)
		if why := p.mayReboot(name); why != nil && !deferred {
			why.Advice = "Raise maxReboots or reboot the machine yourself, and the run goes on."
			return why
		}
		if err := p.awaitHold(life, hold); err != nil { // kured could answer a request at once
			return p.blame(life, err)
		}
		if deferred {
			return p.deferReboot(life, name)
		}
	}
	p.keeper.Tell("Rebooting", fmt.Sprintf("Rebooting for step %q.", name), false)
	p.board.rebooting(name, "rebooting")
	if err := errors.Join(p.ledger.save(), p.board.publish()); err != nil {
		return err
	}
	p.log.WithFields(logrus.Fields{EventField: "Reboot", "step": name}).Info("rebooting for step " + name)

	var refusal error
	if itself {
		_ = retry.Sleep(life.commands, rebootWait)
	} else {
		refusal = p.requestReboot(life, hold)
		if refusal == nil {
			_ = retry.Sleep(life.runner, rebootWait)
		}
	}
	if life.runner.Err() != nil {
		return ErrStopped
	} else if p.machine.ShuttingDown() {
		return errYield
	}
	if refusal != nil && errors.Is(context.Cause(life.waits), errYield) {
		return errYield
	}

	if itself {
		why := failure.New(failure.RebootFailed, `Make the script reboot, or use "reboot": "after" and leave that to Afterboot.`,
			"it is to reboot the machine itself, but no reboot began within %s, or before the deadline", rebootWait)
		if err := p.record(name, p.world.RebootMissed(p.stepNamed(name), why)); err != nil {
			return err
		}
		return errYield // the next pass halts here or goes on, as continueOnError says
	}
	// The step's work is done and its record stays, so a reboot by any other means completes it.
	const advice = "Reboot the machine yourself, and the run goes on."
	why := failure.New(failure.RebootFailed, advice, "no reboot began within %s of the request", rebootWait)
	if refusal != nil {
		why = failure.New(failure.RebootFailed, advice, "the machine refused to reboot: %v", refusal)
	}
	why.Step = name
	return why
}

// requestReboot asks until the machine agrees, as an inhibitor may refuse for a while. It returns the last refusal.
func (p *pass) requestReboot(life lifetimes, hold *rebootHold) error {
	began := time.Now()
	for {
		refusal := p.machine.Reboot(p.env)
		final := errors.Is(refusal, host.ErrNoWayToReboot) || time.Since(began) >= rebootWait
		if refusal == nil || final {
			return refusal
		}
		p.board.rebooting(hold.step, "asking again for the reboot, which was refused: "+refusal.Error())
		if retry.Sleep(life.waits, refusalPause) != nil {
			return refusal
		}
		if p.awaitHold(life, hold) != nil { // a package manager may have started meanwhile
			return refusal
		}
	}
}

// position returns a step's place in the settings, or -1 if it has left them.
func (p *pass) position(name string) int {
	return slices.IndexFunc(p.steps, func(s settings.Step) bool { return s.Name == name })
}

// stepNamed returns a step of the settings, or one with nothing but its name if it has left them.
func (p *pass) stepNamed(name string) settings.Step {
	if at := p.position(name); at >= 0 {
		return p.steps[at]
	}
	return settings.Step{Name: name}
}

// deferReboot asks for a reboot and waits for someone else to carry it out.
func (p *pass) deferReboot(life lifetimes, name string) error {
	if err := p.machine.FlagReboot(); err != nil {
		return err
	}
	p.keeper.Tell("RebootRequired", fmt.Sprintf("Step %q needs a reboot, which is deferred.", name), false)
	p.log.WithFields(logrus.Fields{EventField: "Reboot", "step": name}).Info("deferring the reboot for step " + name)
	p.board.rebooting(name, "waiting for a reboot, which is deferred to kured or a person")
	<-life.waits.Done()
	if !errors.Is(context.Cause(life.waits), errDeadline) {
		return p.blame(life, context.Cause(life.waits))
	}
	why := failure.New(failure.RebootDeferred, `Drain and reboot the machine, and the run goes on; or set "reboots": "allow".`,
		"its reboot is deferred, and had not come by the deadline of %s", time.Duration(p.settings.Deadline))
	why.Step = name
	return why
}
