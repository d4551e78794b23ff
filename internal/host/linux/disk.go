//go:build linux

package linux

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/host"
)

// Flush, unlike sync(2), leaves network file systems alone, where one dead server would block it for ever.
func (m *machine) Flush() error {
	defer fault.Around("flush", "")()
	mounts, err := m.mounts.read()
	if err != nil {
		return err
	}
	return m.flush(mounts, syncfs)
}

// mountTable reads the mounts again only if they have changed, as a node can have thousands.
type mountTable struct {
	mu     sync.Mutex
	watch  int // a descriptor on which the kernel signals a change
	mounts []*mountinfo.Info
}

func (t *mountTable) read() (_ []*mountinfo.Info, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.watch <= 0 {
		if t.watch, err = unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			return nil, err
		}
	}
	changes, err := unix.Poll([]unix.PollFd{{Fd: int32(t.watch), Events: unix.POLLPRI}}, 0)
	if t.mounts == nil || changes != 0 || err != nil {
		t.mounts, err = mountinfo.GetMounts(nil)
	}
	return t.mounts, err
}

func (m *machine) flush(mounts []*mountinfo.Info, flushOne func(point string) (opened bool, err error)) (other error) {
	type device struct{ major, minor int }
	flushed := map[device]bool{}
	for _, mount := range mounts {
		disk := device{mount.Major, mount.Minor}
		if !onLocalDisk(mount) || flushed[disk] {
			continue
		}
		opened, err := flushOne(mount.Mountpoint)
		flushed[disk] = opened
		if err == nil || errors.Is(err, unix.EROFS) {
			continue
		}
		if slices.ContainsFunc([]string{"/etc", "/usr", m.StateDir()}, func(path string) bool { return within(mount.Mountpoint, path) }) {
			return fmt.Errorf("cannot flush %s: %w", mount.Mountpoint, err)
		}
		other = fmt.Errorf("cannot flush %s: %w; %w", mount.Mountpoint, err, host.ErrOtherDisk)
	}
	return other
}

func syncfs(point string) (opened bool, err error) {
	fd, err := unix.Open(point, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, nil // a mounted file, or a folder that is gone or closed to this user
	}
	defer unix.Close(fd)
	return true, unix.Syncfs(fd)
}

// RemoveTree unmounts scripts and nothing else: a step that built a chroot may have left the machine's own files bound there.
func (m *machine) RemoveTree(dir string) error {
	parent, err := filepath.EvalSymlinks(filepath.Dir(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	resolved := filepath.Join(parent, filepath.Base(dir))
	if _, err := os.Lstat(resolved); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(resolved))
	if err != nil {
		return err
	}
	for _, mount := range mounts {
		if !isOwnMount(mount.Mountpoint) {
			return fmt.Errorf("cannot empty %s: unmount %s first", dir, mount.Mountpoint)
		}
	}
	for _, mount := range mounts {
		unmount(mount.Mountpoint)
	}
	defer fault.Around("empty", dir)()
	return os.RemoveAll(resolved)
}

func onLocalDisk(mount *mountinfo.Info) bool {
	switch mount.FSType {
	case "overlay", "zfs", "virtiofs":
		return true
	case "squashfs", "iso9660", "udf":
		return false
	}
	return strings.HasPrefix(mount.Source, "/dev/") || mount.Mountpoint == "/"
}

func (*machine) DiskAt(path string) host.Disk {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return host.Disk{Free: math.MaxInt64}
	}
	const crumbs = 64 << 10 // a write fails before the very last block has gone
	return host.Disk{
		Full:     (stat.Blocks > 0 && int64(stat.Bfree)*stat.Bsize < crumbs) || (stat.Files > 0 && stat.Ffree == 0),
		ReadOnly: stat.Flags&unix.ST_RDONLY != 0,
		Free:     int64(stat.Bavail) * stat.Bsize,
	}
}

func (*machine) StateOf(info fs.FileInfo) host.FileState { return stateOf(info) }

func stateOf(info fs.FileInfo) host.FileState {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return host.FileState{}
	}
	return host.FileState{Inode: stat.Ino, Size: stat.Size, Modified: stat.Mtim.Nano(), Changed: stat.Ctim.Nano()}
}

func (*machine) Unshared(file *os.File) bool {
	var stat unix.Stat_t
	if unix.Fstat(int(file.Fd()), &stat) != nil || stat.Nlink != 1 {
		return false
	}
	// The kernel grants a write lease only to a file's sole user.
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		return false
	}
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	return err == nil
}

func (*machine) SameDisk(a, b string) bool {
	var first, second unix.Stat_t
	return unix.Stat(a, &first) == nil && unix.Stat(b, &second) == nil && first.Dev == second.Dev
}

func (m *machine) InMemory(path string) bool {
	var stat unix.Statfs_t
	err := unix.Statfs(path, &stat)
	if parent := filepath.Dir(path); errors.Is(err, fs.ErrNotExist) && parent != path {
		return m.InMemory(parent)
	}
	return err == nil && (stat.Type == unix.TMPFS_MAGIC || stat.Type == unix.RAMFS_MAGIC)
}
