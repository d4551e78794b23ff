package durable

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/acl"
)

// hold opens a file as another program may: nobody else can then read, replace or delete it.
func hold(t *testing.T, path string) (release func()) {
	handle, err := windows.CreateFile(windows.StringToUTF16Ptr(path), windows.GENERIC_READ, 0, nil, windows.OPEN_EXISTING, 0, 0)
	check(t, err)
	return func() { _ = windows.CloseHandle(handle) }
}

var uses = map[string]func(path string) error{
	"read":              func(path string) error { _, err := ReadFile(path); return err },
	"replace":           func(path string) error { return WriteFile(path, []byte("new"), 0o600) },
	"overwrite":         func(path string) error { return Overwrite(path, []byte("new")) },
	"append":            func(path string) error { return WriteAt(path, []byte("new"), 3) },
	"rename":            func(path string) error { return Rename(path, path+".1") },
	"remove":            Remove,
	"remove its folder": func(path string) error { return RemoveAll(filepath.Dir(path)) },
}

func TestEachUseWaitsForAnotherProgramToCloseTheFile(t *testing.T) {
	for name, use := range uses {
		synctest.Test(t, func(t *testing.T) {
			path, began := newFile(t), time.Now()
			time.AfterFunc(2*time.Second, hold(t, path))
			if err := use(path); err != nil || time.Since(began) < 2*time.Second {
				t.Errorf("%s: got %v after %v", name, err, time.Since(began))
			}
		})
	}
}

func TestAFileThatStaysInUseIsGivenUpOnAndLeftAsItWas(t *testing.T) {
	for name, use := range uses {
		synctest.Test(t, func(t *testing.T) {
			path, began := newFile(t), time.Now()
			release := hold(t, path)
			if err := use(path); !isInUse(err) || time.Since(began) > patience+time.Second {
				t.Errorf("%s: got %v after %v", name, err, time.Since(began))
			}
			release()
			wantAlone(t, path, "old")
		})
	}
}

func TestWhatIsMissingIsNotWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		for _, use := range uses {
			_ = use(filepath.Join(t.TempDir(), "absent", "file"))
		}
		if took := time.Since(began); took > 0 {
			t.Errorf("it took %v", took)
		}
	})
}

func TestOnlyAFolderWithAPrivateModeIsClosedToOthers(t *testing.T) {
	open := filepath.Join(t.TempDir(), "open")
	check(t, MkdirAll(filepath.Join(open, "a"), 0o700))
	check(t, MkdirUnsynced(filepath.Join(open, "b"), 0o711))
	check(t, MkdirAll(filepath.Join(open, "c"), 0o755))
	inherited := acl.EveryoneMayRead(filepath.Dir(open))
	for name, want := range map[string]bool{"a": false, "b": false, "c": inherited, ".": inherited} {
		if got := acl.EveryoneMayRead(filepath.Join(open, name)); got != want {
			t.Errorf("everyone may read %s: %t", name, got)
		}
	}
}

func TestAPrivateFolderThatAUserHasMadeIsRefused(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "work")
	check(t, os.Mkdir(dir, 0o700))
	check(t, MkdirAll(dir, 0o700))

	held, err := os.Open(dir) // Wine remembers an owner only while the folder is open
	check(t, err)
	defer held.Close()
	users, err := windows.CreateWellKnownSid(windows.WinBuiltinUsersSid)
	check(t, err)
	err = windows.SetNamedSecurityInfo(dir, windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION, users, nil, nil, nil)
	if err != nil || acl.CheckOwner(dir) == nil {
		t.Skipf("a folder cannot be given away here: %v", err)
	}
	if err := MkdirAll(dir, 0o711); !errors.Is(err, acl.ErrForeignOwner) {
		t.Errorf("got %v", err)
	}
	check(t, MkdirAll(dir, 0o755))
}
