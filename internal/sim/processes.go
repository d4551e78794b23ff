//go:build linux

package sim

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

const (
	processPoll = 5 * time.Millisecond
	killTimeout = 30 * time.Second
)

func (m *Machine) marker() string { return "AFTERBOOT_ROOT=" + m.Root }

// Processes lists the machine's live processes: those that were started with its AFTERBOOT_ROOT,
// and their descendants. An orphan that has cleared its environment is recognised only by its Supervisor.
func (m *Machine) Processes() ([]int, error) { return m.processes(nil) }

// processes counts the known ones too, which may have lost the parent by which they were recognised.
func (m *Machine) processes(known []int) ([]int, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("cannot list processes: %w", err)
	}
	var found []int
	children := map[int][]int{}
	for _, process := range all {
		pid := process.PID
		parent, alive := readParent(process)
		environ, _ := process.Environ() // another user's is closed
		adopted := m.Supervisor != 0 && parent == m.Supervisor
		switch {
		case !alive, pid == os.Getpid():
		case adopted, slices.Contains(known, pid), slices.Contains(environ, m.marker()):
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
func (m *Machine) freeze(known []int) ([]int, error) {
	var frozen []int
	// A process in the middle of exec shows no environment, so one quiet look is not enough.
	for quiet := 0; quiet < 2; quiet++ {
		pids, err := m.processes(known)
		if err != nil {
			return frozen, err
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
	pids, err := m.freeze(nil)
	if err != nil {
		return err
	}
	signalAll(pids, syscall.SIGTERM)
	signalAll(pids, syscall.SIGCONT)
	return m.kill(survivors(pids, grace)...)
}

// kill ends the known processes and all the machine's others, and returns when they are gone.
func (m *Machine) kill(known ...int) error {
	pids, err := m.freeze(known)
	signalAll(pids, syscall.SIGKILL)
	if left := survivors(pids, killTimeout); len(left) > 0 {
		return fmt.Errorf("cannot end the machine's processes %v", left)
	}
	return err
}

func survivors(pids []int, patience time.Duration) []int {
	for deadline := time.Now().Add(patience); ; time.Sleep(processPoll) {
		pids = slices.DeleteFunc(pids, hasEnded)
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
func readParent(process procfs.Proc) (parent int, alive bool) {
	stat, err := process.Stat()
	dead := stat.State == "X" || (stat.State == "Z" && stat.NumThreads == 1)
	return stat.PPID, err == nil && !dead
}

func hasEnded(pid int) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return true
	}
	_, alive := readParent(process)
	return !alive
}
