//go:build integration

// Package isolate runs a test binary where it cannot reboot the machine, change its system
// files or reach the network, and where no process outlives the tests.
package isolate

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// The binary runs three times over: outside, as PID 1 of the namespaces, and as the tests.
const (
	stageVariable = "ISOLATE_STAGE"
	stageInit     = "init"
	stageTests    = "tests"
)

// exitRefused tells the outer process that the kernel would not set the namespaces up.
const exitRefused = 77

// Run runs the tests in new namespaces and returns the exit code for TestMain.
func Run(m *testing.M) int { return run(m, os.Geteuid() != 0) }

// RunInUserNamespace is Run with a user namespace even for root.
func RunInUserNamespace(m *testing.M) int { return run(m, true) }

func run(m *testing.M, ownUsers bool) int {
	switch stage := os.Getenv(stageVariable); {
	case stage == stageTests && os.Getppid() == 1:
		return m.Run()
	case stage == stageInit && os.Getpid() == 1:
		return runInit()
	default:
		return runOutside(ownUsers)
	}
}

// RealRoot reports whether the tests have root's power over the machine. Everybody else is root
// only inside a user namespace, which has no other users.
func RealRoot() bool {
	mapping, err := os.ReadFile("/proc/self/uid_map")
	if err != nil {
		return false
	}
	var inside, outside, count uint32
	_, err = fmt.Sscan(string(mapping), &inside, &outside, &count)
	return err == nil && outside == 0 && count > 1
}

func runOutside(ownUsers bool) int {
	cmd := self(stageInit)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET |
			unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWCGROUP,
		Pdeathsig: unix.SIGKILL,
	}
	if ownUsers {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}

	runtime.LockOSThread() // Pdeathsig fires when the thread ends, not the process
	if err := cmd.Start(); err != nil {
		fmt.Fprintln(os.Stderr, "cannot create namespaces:", err)
		return refused()
	}
	err := cmd.Wait()
	switch code := cmd.ProcessState.ExitCode(); code {
	case exitRefused:
		return refused()
	case -1:
		fmt.Fprintln(os.Stderr, "the namespaces ended early, as they do when a test reboots or powers off:", err)
		return 1
	default:
		return code
	}
}

func refused() int {
	if os.Getenv("CI") == "true" {
		return 1
	}
	fmt.Fprintln(os.Stderr, "SKIP: the integration tests do not run without isolation")
	return 0
}

// runInit reaps orphans, as a machine's init would, until the tests end. When it returns, the
// kernel kills whatever they left running.
func runInit() int {
	if err := errors.Join(confineFiles(), raiseLoopback()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return exitRefused
	}
	tests := self(stageTests)
	tests.Env = append(tests.Env, "TMPDIR="+tempDir)
	if err := tests.Start(); err != nil {
		fmt.Fprintln(os.Stderr, "cannot start the tests:", err)
		return 1
	}
	for {
		var ended unix.WaitStatus
		pid, err := unix.Wait4(-1, &ended, 0, nil)
		switch {
		case err != nil && !errors.Is(err, unix.EINTR):
			fmt.Fprintln(os.Stderr, "cannot wait for the tests:", err)
			return 1
		case pid == tests.Process.Pid && ended.Signaled():
			fmt.Fprintln(os.Stderr, "the tests were ended by a signal:", ended.Signal())
			return 1
		case pid == tests.Process.Pid:
			return ended.ExitStatus()
		}
	}
}

func self(stage string) *exec.Cmd {
	return &exec.Cmd{
		Path:   "/proc/self/exe",
		Args:   os.Args,
		Env:    append(os.Environ(), stageVariable+"="+stage),
		Stdout: os.Stdout,
		Stderr: os.Stderr,
	}
}
