package filelock

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func wantTaken(t *testing.T, want bool, try func() (bool, error)) {
	t.Helper()
	if taken, err := try(); taken != want || err != nil {
		t.Fatalf("taken is %t, with %v", taken, err)
	}
}

// pair returns two locks on the same thing, as two processes would have.
func pair(t *testing.T, on func(string) *Lock, path string) (a, b *Lock) {
	a, b = on(path), on(path)
	t.Cleanup(func() {
		a.Close()
		b.Close()
	})
	return a, b
}

func TestALockIsHeldAloneOrShared(t *testing.T) {
	a, b := pair(t, New, filepath.Join(t.TempDir(), "lock"))
	wantTaken(t, true, a.TryLock)
	wantTaken(t, false, b.TryLock)
	wantTaken(t, false, b.TryRLock)
	a.Close()

	wantTaken(t, true, a.TryRLock)
	wantTaken(t, false, b.TryLock)
	wantTaken(t, true, b.TryRLock)
}

func TestAFolderCanBeLocked(t *testing.T) {
	a, b := pair(t, OnFolder, t.TempDir())
	wantTaken(t, true, a.TryLock)
	wantTaken(t, false, b.TryLock)
}

func TestAWaitEndsWithTheHolderOrTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := pair(t, New, filepath.Join(t.TempDir(), "lock"))
		wantTaken(t, true, a.TryLock)
		time.AfterFunc(time.Minute, func() { a.Close() })
		short, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		if taken, err := b.TryLockContext(short, time.Second); taken || err == nil {
			t.Fatalf("taken is %t, with %v", taken, err)
		}
		wantTaken(t, true, func() (bool, error) { return b.TryLockContext(t.Context(), time.Second) })
	})
}

func TestTheFileOfAHeldLockCanBeWrittenReadAndDeleted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	a, b := pair(t, New, path)
	wantTaken(t, true, a.TryLock)
	if err := os.WriteFile(path, []byte("name"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(path); string(got) != "name" {
		t.Errorf("got %q, %v", got, err)
	}
	wantTaken(t, false, b.TryLock)
	if err := os.Remove(path); err != nil {
		t.Error(err)
	}
}
