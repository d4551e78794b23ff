package runner

import (
	"errors"
	"fmt"
	"io"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/settings"
)

// attempt runs a step once: write the intent, run, flush what the step wrote, write the outcome.
// An attempt that is cut off leaves the intent as its record, which is how the next pass knows.
func (p *pass) attempt(life lifetimes, s settings.Step, d plan.Decision, action step.Action) error {
	if s.Reboot == settings.RebootItself {
		if err := p.awaitOtherWork(life, p.newRebootDelay(s.Name)); err != nil {
			return err
		}
		if p.machine.ShuttingDown() { // which would pass for the script's own
			return errYield
		}
	}
	if !d.Resumes {
		if err := p.clearLogs(s.Name); err != nil {
			return err
		}
	}
	if err := p.record(s.Name, p.world.Started(s, d)); err != nil {
		return err
	}
	ctx := life.commands
	if p.settings.IsCustomScript() {
		var done func()
		ctx, done = p.outliveDeadline(life, s.Name)
		defer done()
	} else if s.Wait != nil {
		ctx = life.waits
	}
	p.keeper.Tell("StepStarted", fmt.Sprintf("Step %q started (%s).", s.Name, d.Reason), false)
	p.board.startClock(s.Name)
	err := p.logged(s, func(attempt step.Attempt) error {
		if attempt.Stderr == nil && s.Wait == nil && output.Stdout(p.machine.StateDir(), s.Name).Tail(1) != "" {
			_ = output.Say(attempt.Stdout, fmt.Sprintf("--- attempt %d ---\n", attempt.Number)) // the script runs all the same
		}
		return action.Run(ctx, attempt)
	})
	if s.Wait != nil {
		p.fetcher.AskAgain()
	}
	switch {
	case err == nil:
		return p.succeed(life, s, action)
	case errors.Is(err, step.ErrRebootAndRerun):
		return p.oweSecondHalf(s)
	case s.Reboot == settings.RebootItself && p.seesShutdown(life):
		if err := p.conclude(s.Name, p.world.CutOffByShutdown(s.Name)); err != nil {
			return err
		}
	}
	return p.fail(life, s, err)
}

// seesShutdown reports whether the machine is going down in order. Where no systemd can say, the runner's own signal is the sign.
func (p *pass) seesShutdown(life lifetimes) bool {
	signalled := life.runner.Err() != nil
	return p.machine.ShuttingDown() || (signalled && !p.machine.StaysUp())
}

// succeed goes on from work that has ended well.
func (p *pass) succeed(life lifetimes, s settings.Step, action step.Action) error {
	if p.needsReboot(s) {
		return p.conclude(s.Name, p.world.AwaitsReboot(s))
	}
	if err := p.probeResult(life, prober{step: s, action: action, folder: plan.FolderFits}); err != nil {
		return p.fail(life, s, err)
	}
	return p.conclude(s.Name, p.world.Completed(s.Name))
}

// needsReboot reports whether a step whose work is done is complete only in a new boot.
func (p *pass) needsReboot(s settings.Step) bool {
	return s.Reboot == settings.RebootAfter || s.Reboot == settings.RebootItself ||
		s.Reboot == settings.RebootIfRequired && p.machine.RebootRequired(p.env)
}

// oweSecondHalf follows a script that asked for a reboot and a further run.
func (p *pass) oweSecondHalf(s settings.Step) error {
	if why := p.mayReboot(s.Name); why != nil {
		return p.record(s.Name, p.world.RebootRefused(s, why))
	}
	return p.conclude(s.Name, p.world.AwaitsSecondHalf(s.Name))
}

// conclude records a good outcome. The step's own writes reach the disk first,
// or a power cut could leave it recorded as done with its work lost.
func (p *pass) conclude(name string, record checkpoint.Step) error {
	record.Took += p.board.stopClock()
	if err := p.machine.Flush(); errors.Is(err, host.ErrOtherDisk) {
		p.board.warn(err.Error()) // a dead data disk must not fail every step, the one that mends it too
	} else if err != nil {
		return err
	}
	return p.record(name, record)
}

// fail records a failed attempt, which may be retried. Whatever else ended it is passed up.
func (p *pass) fail(life lifetimes, s settings.Step, err error) error {
	err = p.blame(life, err)
	if why, failed := errors.AsType[*failure.Error](err); failed && why.Code != failure.StateUnreadable && life.commands.Err() == nil {
		return p.record(s.Name, p.world.AttemptFailed(s, why))
	}
	return err
}

func (p *pass) clearLogs(name string) error {
	return errors.Join(output.Stdout(p.machine.StateDir(), name).Clear(), output.Stderr(p.machine.StateDir(), name).Clear())
}

// logged calls fn with the step's current attempt, whose output goes to the step's log.
func (p *pass) logged(s settings.Step, fn func(step.Attempt) error) error {
	logs := []output.Log{output.Stdout(p.machine.StateDir(), s.Name)}
	if p.settings.IsCustomScript() {
		logs = append(logs, output.Stderr(p.machine.StateDir(), s.Name))
	}
	send, err := p.outbox.Expect(s.Name)
	if err != nil {
		return fmt.Errorf("%w: %w", errCheckpoint, err)
	}
	defer send()
	var streams [2]io.Writer
	for i, log := range logs {
		w, err := log.Append(p.hidden(), p.logLimit())
		if err != nil {
			return err
		}
		defer w.Close()
		streams[i] = w
	}
	record := p.world.Records[s.Name]
	return fn(step.Attempt{
		Number: record.Attempt, Request: record.Request, Serial: record.Serial,
		Tell: p.board.tell, Stdout: streams[0], Stderr: streams[1],
	})
}
