//go:build linux

package confine

import (
	"errors"
	"fmt"
	"os"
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

func startChild(name string, attributes syscall.SysProcAttr, extra ...*os.File) (*child, error) {
	attributes.Pdeathsig = syscall.SIGTERM
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	process, err := os.StartProcess("/proc/self/exe", append([]string{name}, os.Args[1:]...), &os.ProcAttr{
		Files: append([]*os.File{os.Stdin, os.Stdout, os.Stderr}, extra...),
		Sys:   &attributes,
	})
	if err != nil {
		signal.Stop(signals)
		return nil, errors.Unwrap(err) // the path would only confuse
	}
	go func() {
		for s := range signals {
			_ = process.Signal(s) // it may have ended already
		}
	}()
	return &child{process: process, signals: signals}, nil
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
