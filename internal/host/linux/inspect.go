//go:build linux

package linux

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
)

func (m *machine) Inspect(path string) (host.Target, error) {
	dir, err := m.openExistingParent(path)
	if errors.Is(err, fs.ErrNotExist) {
		return host.Target{Type: host.Missing}, nil
	} else if err != nil {
		return host.Target{}, err
	}
	defer dir.Close()
	if dir.isKernels() {
		return host.Target{}, failure.New(failure.WriteFailed, `Set it in a run step with "when": "everyBoot".`,
			"%s holds the kernel's settings, which are no files on a disk", dir.path)
	}
	name := filepath.Base(path)
	file, target, err := dir.openTarget(name)
	if file != nil {
		target.Content = file
	}
	target.HasLeftover = dir.hasLeftover(name)
	return target, err
}

func (f *folder) isKernels() bool {
	var disk unix.Statfs_t
	if unix.Fstatfs(f.fd(), &disk) != nil {
		return false
	}
	return disk.Type == unix.PROC_SUPER_MAGIC || disk.Type == unix.SYSFS_MAGIC || disk.Type == unix.CGROUP2_SUPER_MAGIC
}

// openTarget says what is under a name, and opens it only if it is a plain file: even to open a device can have an effect.
func (f *folder) openTarget(name string) (*os.File, host.Target, error) {
	stat, err := f.lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, host.Target{Type: host.Missing}, nil
	} else if err != nil {
		return nil, host.Target{}, err
	}
	if target, err := f.describe(stat); err != nil || target.Type != host.PlainFile {
		return nil, target, err
	}

	// Something else may have taken its place meanwhile.
	fd, err := unix.Openat(f.fd(), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, host.Target{}, err
	}
	file := os.NewFile(uintptr(fd), filepath.Join(f.path, name))
	if err := unix.Fstat(fd, &stat); err != nil {
		file.Close()
		return nil, host.Target{}, err
	}
	target, err := f.describe(stat)
	if err != nil || target.Type != host.PlainFile {
		file.Close()
		return nil, target, err
	}
	return file, target, nil
}

// describe judges an entry of the folder.
func (f *folder) describe(stat unix.Stat_t) (host.Target, error) {
	what := "device"
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		if stat.Nlink > 1 && !f.isRootsAlone() {
			return host.Target{Type: host.HardLink}, nil
		}
		return host.Target{Type: host.PlainFile, Size: stat.Size, CompareAccess: accessComparer(accessIn(stat))}, nil
	case unix.S_IFLNK:
		return host.Target{Type: host.SymbolicLink}, nil
	case unix.S_IFDIR:
		what = "folder"
	case unix.S_IFIFO:
		what = "pipe"
	case unix.S_IFSOCK:
		what = "socket"
	}
	return host.Target{}, failure.New(failure.WriteFailed, "Correct the path, or remove what is there.", "it is a %s", what)
}

func accessIn(stat unix.Stat_t) host.Access {
	return host.Access{Owner: host.Owner{UID: stat.Uid, GID: stat.Gid}, Mode: stat.Mode &^ unix.S_IFMT}
}

func accessComparer(got host.Access) func(want host.Access) []string {
	return func(want host.Access) (has []string) {
		if got.Mode != want.Mode {
			has = append(has, fmt.Sprintf("has mode %04o, not %04o", got.Mode, want.Mode))
		}
		if got.Owner != want.Owner {
			has = append(has, fmt.Sprintf("has owner %d:%d, not %d:%d", got.Owner.UID, got.Owner.GID, want.Owner.UID, want.Owner.GID))
		}
		return has
	}
}

// hasLeftover overlooks what anyone could have put into a sticky folder, or they could set the step running.
func (f *folder) hasLeftover(name string) bool {
	stat, err := f.lstat(host.TemporaryName(name))
	return err == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && (isRoots(stat) || !f.isSticky())
}
