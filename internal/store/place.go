package store

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
)

// Place is where one list of steps has its state, and the locks that guard it.
type Place struct {
	// StateDir outlasts reboots, and RunDir ends with the boot.
	StateDir, RunDir string
}

// DefaultPlace is that of the list without a name, which has the documented paths.
func DefaultPlace(m host.Places) Place { return Place{StateDir: m.StateDir(), RunDir: m.RunDir()} }

// Checkpoint is the folder of the records.
func (p Place) Checkpoint() string { return filepath.Join(p.StateDir, "checkpoint") }

// Cache is the folder of downloads.
func (p Place) Cache() string { return filepath.Join(p.StateDir, "cache") }

// Images is the folder in which pull steps note what their names stand for.
func (p Place) Images() string { return filepath.Join(p.StateDir, "images") }

// Work is the parent of the steps' folders, unless the settings name another.
func (p Place) Work() string { return filepath.Join(p.StateDir, "work") }

// Login is the folder of a running step's registry login.
func (p Place) Login() string { return filepath.Join(p.RunDir, "registry-login") }

// Progress is the file in which the runner says what it is doing right now.
func (p Place) Progress() string { return filepath.Join(p.RunDir, "progress.json") }

func (p Place) pidFile() string { return filepath.Join(p.RunDir, "runner.pid") }

// Locked calls fn while no other process changes a record or writes a status. The lock is never held for long.
func (p Place) Locked(fn func() error) error {
	if err := durable.MkdirUnsynced(p.RunDir, 0o711); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(p.RunDir, "queue.lock"))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("cannot lock the queue: %w", err)
	}
	defer lock.Close()
	return fn()
}

// RunnerLock is held by the runner for as long as it lives, and by a removal. It is taken and released
// only while Locked, so whoever adds work either finds the runner gone or is sure that it will look again.
type RunnerLock struct {
	place Place
	lock  *flock.Flock
}

// RunnerLock returns the lock, not yet taken. The caller must close it.
func (p Place) RunnerLock() RunnerLock {
	return RunnerLock{p, flock.New(filepath.Join(p.RunDir, "runner.lock"))}
}

// Take takes the lock if it is free, and notes who has it.
func (l RunnerLock) Take() (taken bool, err error) {
	taken, err = l.lock.TryLock()
	if !taken || err != nil {
		return taken, err
	}
	return true, os.WriteFile(l.place.pidFile(), []byte(strconv.Itoa(os.Getpid())), 0o600)
}

// Holder returns the process that has the lock, or that died with it in this boot.
func (l RunnerLock) Holder() (pid int, err error) {
	text, err := os.ReadFile(l.place.pidFile())
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(text))
}

// Release is for a runner that has no work left.
func (l RunnerLock) Release() error {
	_ = os.Remove(l.place.pidFile()) // if it stays, the next runner counts a pause as time spent
	return l.lock.Unlock()
}

// Close gives the lock up as a crash would.
func (l RunnerLock) Close() { _ = l.lock.Close() }

// RunnerIsUp must be called while Locked.
func (p Place) RunnerIsUp() (bool, error) {
	l := p.RunnerLock()
	defer l.Close()
	free, err := l.lock.TryLock()
	return !free, err
}
