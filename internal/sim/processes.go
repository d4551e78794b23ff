//go:build linux

package sim

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	processPoll = 5 * time.Millisecond
	killTimeout = 30 * time.Second
)

func (m *Machine) marker() string { return "AFTERBOOT_ROOT=" + m.Root }

// Processes lists the machine's live processes: those that were started with its AFTERBOOT_ROOT,
// and their descendants. An orphan that has cleared its environment is recognised only by its Supervisor.
func (m *Machine) Processes() ([]int, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, fmt.Errorf("cannot list processes: %w", err)
	}
	var found []int
	children := map[int][]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		parent, alive := readParent(pid)
		adopted := m.Supervisor != 0 && parent == m.Supervisor
		switch {
		case !alive:
		case adopted || hasVariable(pid, m.marker()):
			found = append(found, pid)
		default:
			children[parent] = append(children[parent], pid)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found, nil
}

// freeze stops every process, so that none can fork or see another one die.
func (m *Machine) freeze() ([]int, error) {
	var frozen []int
	// A process in the middle of exec shows no environment, so one quiet look is not enough.
	for quiet := 0; quiet < 2; quiet++ {
		pids, err := m.Processes()
		if err != nil {
			return nil, err
		}
		pids = slices.DeleteFunc(pids, func(pid int) bool { return slices.Contains(frozen, pid) })
		if len(pids) > 0 {
			signalAll(pids, syscall.SIGSTOP)
			frozen, quiet = append(frozen, pids...), -1
		}
		time.Sleep(processPoll)
	}
	return frozen, nil
}

// terminate asks every process to end. Any that have not, after grace, are killed.
func (m *Machine) terminate(grace time.Duration) error {
	pids, err := m.freeze()
	if err != nil {
		return err
	}
	signalAll(pids, syscall.SIGTERM)
	signalAll(pids, syscall.SIGCONT)
	// Survivors may have lost the parent by which they were recognised.
	return m.kill(survivors(pids, grace)...)
}

// kill ends the known processes and all the machine's others, and returns when they are gone.
func (m *Machine) kill(known ...int) error {
	signalAll(known, syscall.SIGSTOP)
	pids, err := m.freeze()
	pids = append(pids, known...)
	signalAll(pids, syscall.SIGKILL)
	if left := survivors(pids, killTimeout); len(left) > 0 {
		return fmt.Errorf("cannot end the machine's processes %v", left)
	}
	return err
}

func survivors(pids []int, patience time.Duration) []int {
	for deadline := time.Now().Add(patience); ; time.Sleep(processPoll) {
		pids = slices.DeleteFunc(pids, func(pid int) bool { _, alive := readParent(pid); return !alive })
		if len(pids) == 0 || time.Now().After(deadline) {
			return pids
		}
	}
}

func signalAll(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // it may have ended by itself; survivors tells
	}
}

// readParent counts a zombie as dead once its last thread, and with it its locks, have gone.
func readParent(pid int) (parent int, alive bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, false
	}
	const state, ppid, threads = 0, 1, 17 // counted from after the name, which may hold anything
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= threads {
		return 0, false
	}
	parent, _ = strconv.Atoi(fields[ppid])
	dead := fields[state] == "X" || fields[state] == "Z" && fields[threads] == "1"
	return parent, !dead
}

func hasVariable(pid int, variable string) bool {
	environ, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return err == nil && slices.Contains(strings.Split(string(environ), "\x00"), variable)
}
