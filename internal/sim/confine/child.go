//go:build linux

package confine

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// child is this program, started again under another name.
type child struct {
	process *os.Process
	signals chan os.Signal
}

// startChild passes on this process's arguments, and its variables with those in env.
func startChild(name string, attributes syscall.SysProcAttr, env []string, extra ...*os.File) (*child, error) {
	attributes.Pdeathsig = syscall.SIGTERM
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{name}, os.Args[1:]...), Env: append(os.Environ(), env...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, ExtraFiles: extra, SysProcAttr: &attributes,
	}
	if err := cmd.Start(); err != nil {
		signal.Stop(signals)
		return nil, errors.Unwrap(err) // the path would only confuse
	}
	go func() {
		for s := range signals {
			_ = cmd.Process.Signal(s) // it may have ended already
		}
	}()
	return &child{process: cmd.Process, signals: signals}, nil
}

// wait gives the child's exit code, and meanwhile reaps any orphan that this process inherits.
func (c *child) wait() (int, error) {
	defer signal.Stop(c.signals)
	for {
		var result syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &result, 0, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return 0, fmt.Errorf("cannot wait for the simulator: %w", err)
		case pid != c.process.Pid:
		case result.Signaled():
			return 0, fmt.Errorf("the simulator was ended by a signal: %s", result.Signal())
		default:
			return result.ExitStatus(), nil
		}
	}
}

// endOrphans kills the supervisor's children, and then those that it inherits from them.
func endOrphans() {
	for {
		var killed []int
		lists, _ := filepath.Glob("/proc/self/task/*/children") // fails only for a malformed pattern
		for _, list := range lists {
			text, _ := os.ReadFile(list) // a thread that has ended has passed its children on
			for field := range strings.FieldsSeq(string(text)) {
				if pid, err := strconv.Atoi(field); err == nil && syscall.Kill(pid, syscall.SIGKILL) == nil {
					killed = append(killed, pid)
				}
			}
		}
		if len(killed) == 0 {
			return
		}
		for _, pid := range killed {
			_, _ = syscall.Wait4(pid, nil, 0, nil) // if this is interrupted, the next round waits again
		}
	}
}
