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
	if p.world.Records[name].RebootsItself {
		return p.awaitScriptsReboot(life, name)
	}
	deferred := defersReboots(p.settings, p.keeper)
	if why := p.mayReboot(name); why != nil && !deferred {
		why.Advice = "Raise maxReboots or reboot the machine yourself, and the run goes on."
		return why
	}
	delay := p.newRebootDelay(name)
	if err := p.awaitOtherWork(life, delay); err != nil { // kured could answer a request at once
		return p.blame(life, err)
	}
	if deferred {
		return p.deferReboot(life, name)
	}
	return p.rebootNow(life, delay)
}

func (p *pass) announceReboot(name string) error {
	p.keeper.Tell("Rebooting", fmt.Sprintf("Rebooting for step %q.", name), false)
	p.board.rebooting(name, "rebooting")
	if err := errors.Join(p.ledger.save(), p.board.publish()); err != nil {
		return err
	}
	p.log.WithFields(logrus.Fields{EventField: "Reboot", "step": name}).Info("rebooting for step " + name)
	return nil
}

// goingDown returns what ends the pass if the machine has begun to shut down, or else nil.
func (p *pass) goingDown(life lifetimes) error {
	switch {
	case life.runner.Err() != nil:
		return ErrStopped
	case p.machine.ShuttingDown():
		return errYield
	}
	return nil
}

// awaitScriptsReboot follows a script that is to reboot the machine itself. Other work was awaited before its attempt.
func (p *pass) awaitScriptsReboot(life lifetimes, name string) error {
	if err := p.announceReboot(name); err != nil {
		return err
	}
	_ = retry.Sleep(life.commands, rebootWait)
	if err := p.goingDown(life); err != nil {
		return err
	}
	why := failure.New(failure.RebootFailed, `Make the script reboot, or use "reboot": "after" and leave that to Afterboot.`,
		"it is to reboot the machine itself, but no reboot began within %s, or before the deadline", rebootWait)
	if err := p.record(name, p.world.RebootMissed(p.stepNamed(name), why)); err != nil {
		return err
	}
	return errYield // the next pass halts here or goes on, as continueOnError says
}

func (p *pass) rebootNow(life lifetimes, delay *rebootDelay) error {
	if err := p.announceReboot(delay.step); err != nil {
		return err
	}
	refusal := p.requestReboot(life, delay)
	if refusal == nil {
		_ = retry.Sleep(life.runner, rebootWait)
	}
	if err := p.goingDown(life); err != nil {
		return err
	}
	if refusal != nil && errors.Is(context.Cause(life.waits), errYield) {
		return errYield
	}
	// The step's work is done and its record stays, so a reboot by any other means completes it.
	const advice = "Reboot the machine yourself, and the run goes on."
	why := failure.New(failure.RebootFailed, advice, "no reboot began within %s of the request", rebootWait)
	if refusal != nil {
		why = failure.New(failure.RebootFailed, advice, "the machine refused to reboot: %v", refusal)
	}
	why.Step = delay.step
	return why
}

// requestReboot asks until the machine agrees, as an inhibitor may refuse for a while. It returns the last refusal.
func (p *pass) requestReboot(life lifetimes, delay *rebootDelay) error {
	began := time.Now()
	for {
		refusal := p.machine.Reboot(p.env)
		final := errors.Is(refusal, host.ErrNoWayToReboot) || time.Since(began) >= rebootWait
		if refusal == nil || final {
			return refusal
		}
		p.board.rebooting(delay.step, "asking again for the reboot, which was refused: "+refusal.Error())
		if retry.Sleep(life.waits, refusalPause) != nil {
			return refusal
		}
		if p.awaitOtherWork(life, delay) != nil { // a package manager may have started meanwhile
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
