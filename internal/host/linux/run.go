//go:build linux

package linux

import (
	"context"
	"crypto/rand"
	"errors"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/relay"
)

// A shell's statuses for a program that it found and could not run, and for one that SIGPIPE ended.
const (
	exitCannotExecute = 126
	exitBrokenPipe    = 141
)

const brokenPipeAdvice = "A reader such as head or grep -q left early, which fails the pipeline since run has pipefail. " +
	"Let the reader take all of its input, or put `set +o pipefail` before that line."

// Run gives the command a session of its own.
func (m *machine) Run(ctx context.Context, c host.Command) (host.Exit, error) {
	run := m.run
	if c.StandIn != nil {
		run = m.runInStandIn
	}
	exit, err := run(ctx, c)
	if exit.Code == exitCannotExecute && isNoExec(c.Dir) {
		exit.Barred = c.Dir + " is mounted noexec"
	}
	if exit.Code == exitBrokenPipe && isStrict(c) {
		exit.Meaning = "a command in a pipeline was ended by SIGPIPE"
		exit.Advice = brokenPipeAdvice
	}
	return exit, err
}

func (m *machine) run(ctx context.Context, c host.Command) (host.Exit, error) {
	script, err := m.saveScript(c)
	if err != nil {
		return host.Exit{}, err
	}
	family := family{Tag: rand.Text(), Mount: script.mount}
	defer func() { script.release(c.Style, family) }()

	args := arguments(c, script.path)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = c.Dir, c.Env.With(tagVariable, family.Tag)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: credential(c.User)}

	streams, err := relay.Open(pipes{m.env}, c)
	if err != nil {
		return host.Exit{}, err
	}
	defer streams.Finish()
	if err := shareStreams(streams, c.User); err != nil {
		return host.Exit{}, err
	}
	cmd.Stdout, cmd.Stderr = streams.Stdout, streams.Stderr

	if err := m.remember(family); err != nil {
		return host.Exit{}, err
	}
	defer m.forget(family)
	defer fault.Around("run", c.Dir)()
	if err := cmd.Start(); err != nil {
		return host.Exit{}, err
	}
	fault.At("during", "run", c.Dir)
	leader, _ := inspect(cmd.Process.Pid)
	family.Leader, family.Born = cmd.Process.Pid, leader.born
	_ = m.remember(family) // the tag, noted above, finds all but those that clear their environment
	return wait(ctx, cmd, family)
}

func wait(ctx context.Context, cmd *exec.Cmd, family family) (host.Exit, error) {
	cutOff, err := host.Await(ctx, cmd.Wait)
	if cutOff {
		family.end(family.Leader)
		return host.Exit{}, err
	}
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		return host.Exit{}, err
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return host.Exit{Code: -1, Signal: unix.SignalName(status.Signal())}, nil
	}
	return host.Exit{Code: cmd.ProcessState.ExitCode()}, nil
}

func credential(u host.User) *syscall.Credential {
	if u.IsSelf() {
		return nil
	}
	c := &syscall.Credential{Uid: uint32(u.UID), Gid: uint32(u.GID)}
	for _, group := range u.Groups {
		c.Groups = append(c.Groups, uint32(group))
	}
	return c
}
