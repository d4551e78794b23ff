package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/filelock"
	"github.com/afterboot/afterboot/internal/poll"
)

func (h Home) lockFile(name string) (*filelock.Lock, error) {
	lock := filelock.New(filepath.Join(h.RunDir, name))
	if durable.Exists(lock.Path()) { // which spares Windows a look at the folder's owner five times a second
		return lock, nil
	}
	return lock, durable.MkdirUnsynced(h.RunDir, 0o711)
}

// Locked calls fn while no other process changes a record or writes a status, of any list. The lock is never held for long.
func (h Home) Locked(fn func() error) error {
	lock, err := h.lockFile("queue.lock")
	if err != nil {
		return err
	}
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("cannot lock the queue: %w", err)
	}
	defer lock.Close()
	return fn()
}

// Locked is that of the home.
func (p Place) Locked(fn func() error) error { return p.Home.Locked(fn) }

// WorkLock shows that the runner is at work. A removal holds it too. It is taken and released only
// while Locked, so whoever adds work either finds the runner gone or is sure that it will look again.
type WorkLock struct {
	dir  string
	lock *filelock.Lock
}

func workLockIn(dir string) WorkLock {
	return WorkLock{dir, filelock.New(filepath.Join(dir, "runner.lock"))}
}

// RunnerLock is held by the runner for as long as it lives. It is returned untaken, and the caller must close it.
func (h Home) RunnerLock() WorkLock { return workLockIn(h.RunDir) }

// ListLock is held by the runner while it works on this list. It is returned untaken, and the caller must close it.
func (p Place) ListLock() WorkLock { return workLockIn(p.RunDir) }

func (l WorkLock) pidFile() string { return filepath.Join(l.dir, "runner.pid") }

// Take takes the lock if it is free, and notes who has it.
func (l WorkLock) Take() (taken bool, err error) {
	if err := durable.MkdirUnsynced(l.dir, 0o711); err != nil {
		return false, err
	}
	taken, err = l.lock.TryLock()
	if !taken || err != nil {
		return taken, err
	}
	return true, durable.Overwrite(l.pidFile(), []byte(strconv.Itoa(os.Getpid())))
}

// Holder returns the process that has the lock, or that died with it in this boot.
func (l WorkLock) Holder() (pid int, err error) {
	text, err := durable.ReadFile(l.pidFile())
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(text))
}

// Release is for a runner that has no work left.
func (l WorkLock) Release() error {
	_ = durable.Unlink(l.pidFile()) // if it stays, the next runner counts a pause as time spent
	return l.lock.Unlock()
}

// Close gives the lock up as a crash would.
func (l WorkLock) Close() { _ = l.lock.Close() }

// isHeld closes the lock.
func (l WorkLock) isHeld() (bool, error) {
	defer l.Close()
	if !durable.Exists(l.lock.Path()) {
		return false, nil
	}
	free, err := l.lock.TryLock()
	return !free, err
}

// RunnerIsUp must be called while Locked.
func (h Home) RunnerIsUp() (bool, error) { return h.RunnerLock().isHeld() }

// IsAtWork reports whether the runner is working on this list. It must be called while Locked.
func (p Place) IsAtWork() (bool, error) {
	if h, _ := p.readHeader(); h.Format == 1 { // whose runner knows of no other list
		return p.Home.RunnerIsUp()
	}
	return p.ListLock().isHeld()
}

// removalLock is held by one removal at a time, and has the name of its list.
const removalLock = "removal.lock"

// removalEvery is how often a command asks whether a removal has ended.
const removalEvery = 50 * time.Millisecond

// Removing calls fn as the machine's only removal. Meanwhile no request arrives, and the runner leaves this list alone.
func (p Place) Removing(ctx context.Context, fn func() error) error {
	lock, err := p.Home.awaitRemovalLock(ctx, (*filelock.Lock).TryLock)
	if err != nil {
		return err
	}
	defer lock.Close()
	_ = durable.Overwrite(lock.Path(), []byte(p.Name)) // a full disk must not keep a removal from freeing it
	defer os.Truncate(lock.Path(), 0)                  //nolint:errcheck // the last removal deletes the file
	return fn()
}

// BetweenRemovals calls fn while there is none.
func (h Home) BetweenRemovals(ctx context.Context, fn func() error) error {
	lock, err := h.awaitRemovalLock(ctx, (*filelock.Lock).TryRLock)
	if err != nil {
		return err
	}
	defer lock.Close()
	return fn()
}

// awaitRemovalLock makes the lock's folder for each try, since the last list's removal deletes it.
func (h Home) awaitRemovalLock(ctx context.Context, try func(*filelock.Lock) (bool, error)) (lock *filelock.Lock, err error) {
	err = poll.Until(ctx, removalEvery, 0, func() (taken bool, err error) {
		if lock, err = h.lockFile(removalLock); err != nil {
			return false, err
		}
		if taken, err = try(lock); errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		return taken, err
	})
	return lock, err
}

// IsRemoving reports whether a process is within Removing.
func (h Home) IsRemoving() bool {
	lock := filelock.New(filepath.Join(h.RunDir, removalLock))
	defer lock.Close()
	free, err := lock.TryRLock()
	return !free && err == nil
}

// IsBeingRemoved reports whether a process is within Removing for this list.
func (p Place) IsBeingRemoved() bool {
	name, _ := durable.ReadFile(filepath.Join(p.Home.RunDir, removalLock))
	return string(name) == string(p.Name) && p.Home.IsRemoving()
}
