package filelock

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/poll"
)

// Lock is a lock on one file. It has the methods of flock.Flock, whose own file can be neither read nor deleted here while it is held.
type Lock struct {
	path string

	mu   sync.Mutex
	held *os.File
}

// allHeld has this process's locks as its keys.
var allHeld sync.Map

// New returns the lock on a file, untaken. Taking it makes the file.
func New(path string) *Lock { return &Lock{path: path} }

// OnFolder returns the lock on a folder, untaken. Windows locks only files, so it is one in the folder.
func OnFolder(dir string) *Lock { return New(filepath.Join(dir, ".lock")) }

// lockedByte lies far beyond any content, since Windows lets nobody else read or write a byte that is locked.
func lockedByte() *windows.Overlapped { return &windows.Overlapped{OffsetHigh: 1 << 30} }

// Path returns that of the file.
func (l *Lock) Path() string { return l.path }

// Lock waits until it has the lock alone.
func (l *Lock) Lock() error {
	_, err := l.take(windows.LOCKFILE_EXCLUSIVE_LOCK)
	return err
}

// TryLock takes the lock alone, if it is free.
func (l *Lock) TryLock() (taken bool, err error) {
	return l.take(windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY)
}

// TryRLock takes a share of the lock, unless someone has it alone.
func (l *Lock) TryRLock() (taken bool, err error) { return l.take(windows.LOCKFILE_FAIL_IMMEDIATELY) }

// TryLockContext calls TryLock at intervals, until that succeeds or ctx ends.
func (l *Lock) TryLockContext(ctx context.Context, every time.Duration) (taken bool, err error) {
	if err = ctx.Err(); err == nil {
		err = poll.Until(ctx, every, 0, l.TryLock)
	}
	return err == nil, err
}

func (l *Lock) take(flags uint32) (taken bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held != nil {
		return true, nil
	}
	file, err := durable.OpenFile(l.path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return false, err
	}
	if err = windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, lockedByte()); err == nil {
		l.held = file
		allHeld.Store(l, nil)
		return true, nil
	}
	file.Close()
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	}
	return false, &os.PathError{Op: "lock", Path: l.path, Err: err}
}

// Unlock gives the lock up, if it is held.
func (l *Lock) Unlock() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	file := l.held
	if file == nil {
		return nil
	}
	l.held = nil
	allHeld.Delete(l)
	// Closing alone frees it too, but only in the system's own time.
	return errors.Join(windows.UnlockFileEx(windows.Handle(file.Fd()), 0, 1, 0, lockedByte()), file.Close())
}

// Close is Unlock.
func (l *Lock) Close() error { return l.Unlock() }

// RemoveAll is durable.RemoveAll for a folder in which this process may hold locks. They end with their files.
// Before Windows Server 2019, and under Wine, such a file keeps its name until it is closed, and so keeps the folder.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	for key := range allHeld.Range {
		if lock, _ := key.(*Lock); strings.HasPrefix(lock.path, dir+`\`) {
			_ = lock.Unlock() // its file is closed in any case
		}
	}
	return durable.RemoveAll(dir)
}
