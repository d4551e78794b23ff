//go:build integration

package bed

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// Disk is a small file system of its own, in the tests' mount namespace.
type Disk struct {
	T   *testing.T
	Dir string
}

// MountDisk must come before anything is put in the folder.
func (s Simulated) MountDisk(path string, flags uintptr) Disk {
	d := Disk{s.T, s.Machine.Path(path)}
	Must(s.T, os.MkdirAll(d.Dir, 0o755))
	Must(s.T, unix.Mount("tmpfs", d.Dir, "tmpfs", flags, "mode=755,size=96m,nr_inodes=400"))
	s.T.Cleanup(func() { Must(s.T, unix.Unmount(d.Dir, unix.MNT_DETACH)) })
	return d
}

// Remount changes the disk's mount flags.
func (d Disk) Remount(flags uintptr) {
	Must(d.T, unix.Mount("", d.Dir, "", unix.MS_REMOUNT|unix.MS_BIND|flags, ""))
}

// Leave takes all but so many bytes.
func (d Disk) Leave(bytes int64) {
	var stat unix.Statfs_t
	Must(d.T, unix.Statfs(d.Dir, &stat))
	if take := int64(stat.Bfree)*stat.Bsize - bytes; take > 0 {
		file, err := os.CreateTemp(d.Dir, "filler")
		Must(d.T, err)
		defer file.Close()
		if err := unix.Fallocate(int(file.Fd()), 0, 0, take); errors.Is(err, unix.ENOSPC) {
			d.Leave(bytes) // something else wrote meanwhile
		} else {
			Must(d.T, err)
		}
	}
}

// FillBlocks takes all the free space.
func (d Disk) FillBlocks() { d.Leave(0) }

// FillInodes takes every free inode.
func (d Disk) FillInodes() {
	for {
		file, err := os.CreateTemp(d.Dir, "filler")
		if errors.Is(err, unix.ENOSPC) {
			return
		}
		Must(d.T, errors.Join(err, file.Close()))
	}
}

// Free gives back all that was taken.
func (d Disk) Free() { RemoveAll(d.T, filepath.Join(d.Dir, "filler*")) }

// RemoveAll deletes the files that match a pattern. There must be one.
func RemoveAll(t *testing.T, pattern string) {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("there is no %s", pattern)
	}
	for _, path := range paths {
		Must(t, os.Remove(path))
	}
}
