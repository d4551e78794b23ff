//go:build windows

package windows

import (
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/filelock"
	"github.com/afterboot/afterboot/internal/host"
)

func TestATreeGoesWithItsReadOnlyFilesOpenLogsAndHeldLocks(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "tree")
	err := errors.Join(os.MkdirAll(filepath.Join(dir, "sub"), 0o755), os.WriteFile(filepath.Join(dir, "sub", "log"), nil, 0o444))
	log, openErr := durable.Open(filepath.Join(dir, "sub", "log"))
	if err != nil || openErr != nil {
		t.Fatal(err, openErr)
	}
	defer log.Close()
	inside, beside := filelock.New(filepath.Join(dir, "sub", "lock")), filelock.New(dir+".lock")
	defer inside.Close()
	defer beside.Close()
	if err := errors.Join(os.Chmod(filepath.Join(dir, "sub"), 0o555), inside.Lock(), beside.Lock()); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if err := newMachine(nil).RemoveTree(dir); err != nil || durable.Exists(dir) {
			t.Errorf("got %v", err)
		}
	}
	if free, err := filelock.New(beside.Path()).TryLock(); free || err != nil {
		t.Errorf("the lock beside the folder has been given up: %v", err)
	}
}

func TestRemovingATreeSparesWhatAJunctionLeadsTo(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	kept, junction := filepath.Join(outside, "kept"), filepath.Join(dir, "junction")
	if err := os.WriteFile(kept, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if said, _ := exec.Command("cmd", "/c", "mklink", "/J", junction, outside).CombinedOutput(); !durable.Exists(filepath.Join(junction, "kept")) {
		t.Skipf("this system makes no junctions, as Wine does not: %s", said)
	}
	if err := durable.MkdirAll(junction, 0o700); err == nil {
		t.Error("a junction has passed for a private folder")
	}
	if err := newMachine(nil).RemoveTree(dir); err != nil || durable.Exists(dir) || !durable.Exists(kept) {
		t.Errorf("got %v, and the file outside is there: %t", err, durable.Exists(kept))
	}
}

func TestTheSystemsVolumeIsAmongThoseFlushed(t *testing.T) {
	volumes, err := allVolumes()
	system := volumeAt(systemRoot())
	if err != nil || !slices.Contains(volumes, system) || !system.takesWrites() || system.String() != systemRoot()[:len(`C:\`)] {
		t.Errorf("%q is not among %q as a disk that takes writes: %v", system, volumes, err)
	}
	if err := newMachine(nil).Flush(); err != nil {
		t.Error(err)
	}
}

func TestOnlyAVitalVolumesFailureIsAFlushsOwn(t *testing.T) {
	for _, c := range []struct {
		failing      volume
		with         error
		fails, other bool
	}{
		{"system", windows.ERROR_IO_DEVICE, true, false},
		{"system", windows.ERROR_ACCESS_DENIED, true, false},
		{"system", windows.ERROR_INVALID_FUNCTION, false, false},
		{"data", windows.ERROR_IO_DEVICE, true, true},
		{"data", windows.ERROR_WRITE_PROTECT, false, false},
	} {
		var flushed []volume
		err := flushVolumes([]volume{"data", "system"}, []volume{"system"}, func(v volume) error {
			if flushed = append(flushed, v); v == c.failing {
				return c.with
			}
			return nil
		})
		if (err != nil) != c.fails || errors.Is(err, host.ErrOtherDisk) != c.other || len(flushed) != 2 {
			t.Errorf("%s with %v: got %v after %d", string(c.failing), c.with, err, len(flushed))
		}
	}
}

func TestADiskIsDescribedOnlyAsFarAsItIsKnown(t *testing.T) {
	m, dir := newMachine(nil), t.TempDir()
	absent := filepath.Join(dir, "absent")
	if disk := m.DiskAt(dir); disk.Full || disk.ReadOnly || disk.Free <= 0 || disk.Free == math.MaxInt64 {
		t.Errorf("the test's disk is %+v", disk)
	}
	if disk := m.DiskAt(absent); disk != (host.Disk{Free: math.MaxInt64}) {
		t.Errorf("no disk is %+v", disk)
	}
	if !m.SameDisk(dir, t.TempDir()) || m.SameDisk(dir, absent) {
		t.Errorf("same as its neighbour: %t; as nothing: %t", m.SameDisk(dir, t.TempDir()), m.SameDisk(dir, absent))
	}
	volumes, _ := allVolumes()
	for _, v := range volumes {
		if same := m.SameDisk(dir, v.mountedAt()); same != (v == volumeAt(dir)) {
			t.Errorf("same as %s: %t", v, same)
		}
	}
}
