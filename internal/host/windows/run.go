//go:build windows

package windows

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/relay"
)

// Run puts the command into a job object of its own, so that its processes end with the runner if that dies.
func (m *machine) Run(ctx context.Context, c host.Command) (host.Exit, error) {
	if c.StandIn != nil {
		if err := fillStandIn(*c.StandIn, c.Dir); err != nil {
			return host.Exit{}, err
		}
		c.Dir = c.StandIn.Dir
	}
	cmd, err := m.interpreter(c)
	if err != nil {
		return host.Exit{}, err
	}
	release, err := m.saveScript(c)
	if err != nil {
		return host.Exit{}, err
	}
	defer release()
	if c.Env.Get(host.OutputVariable) == os.DevNull { // to which PowerShell cannot append
		unwanted := filepath.Join(m.RunDir(), "unwanted-output")
		defer os.Remove(unwanted)
		c.Env = c.Env.With(host.OutputVariable, unwanted)
	}
	streams, err := relay.Open(pipes{m}, c)
	if err != nil {
		return host.Exit{}, err
	}
	defer streams.Finish()
	job, err := newJob()
	if err != nil {
		return host.Exit{}, err
	}
	defer job.close()

	cmd.Dir, cmd.Env = c.Dir, c.Env.With(tagVariable, job.tag)
	cmd.Stdout, cmd.Stderr = streams.Stdout, streams.Stderr
	defer fault.Around("run", c.Dir)()
	if err := job.start(cmd); err != nil {
		return host.Exit{}, err
	}
	fault.At("during", "run", c.Dir)
	cutOff, err := host.Await(ctx, func() error { return withoutRebootCodes(cmd.Wait()) })
	if cutOff {
		job.end()
		return host.Exit{}, err
	}
	job.letLive()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		return host.Exit{}, err
	}
	return exitWith(uint32(cmd.ProcessState.ExitCode())), nil
}

// withoutRebootCodes lets a command count as finished if it ends in the shutdown that it has begun.
func withoutRebootCodes(err error) error {
	if exit, exited := errors.AsType[*exec.ExitError](err); exited && exitWith(uint32(exit.ExitCode())).NeedsReboot {
		return nil
	}
	return err
}

// exitWith knows the codes of installers, and those with which Windows ends a program.
func exitWith(code uint32) host.Exit {
	const firstCrash, lastCrash = 0xC0000000, 0xC000FFFF
	exit := host.Exit{Code: int(code)}
	switch errno := syscall.Errno(code); {
	case errno == windows.ERROR_SUCCESS_REBOOT_REQUIRED, errno == windows.ERROR_SUCCESS_REBOOT_INITIATED:
		exit.NeedsReboot = true
	case errno == windows.ERROR_INSTALL_ALREADY_RUNNING:
		exit.Meaning = "another installation was in progress"
		exit.Advice = `Give the step "waitFor": "package-lock", and some retries.`
	case code >= firstCrash && code <= lastCrash:
		exit.Meaning = fmt.Sprintf("that is 0x%X, with which Windows ends a program that has crashed or cannot start", code)
		exit.Advice = "Look for the program in the Application event log."
	}
	return exit
}

// tool runs one of the system's own programs and returns what it printed.
func tool(program string, args ...string) (string, error) {
	defer fault.Around("call", filepath.Base(program)+" "+strings.Join(args, " "))()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
	cmd.WaitDelay = time.Second
	printed, err := cmd.CombinedOutput()
	return strings.Join(strings.Fields(string(printed)), " "), err
}
