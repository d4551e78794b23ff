//go:build linux

package linux

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
)

// This file finds a folder one name at a time, so that no other user can lead Afterboot to another.

// maxLinks is the kernel's own limit for one path.
const maxLinks = 40

// writeRoot has no slash at its end.
func (m *machine) writeRoot() string {
	return strings.TrimSuffix(cmp.Or(m.env.Get(host.WriteRootVariable), m.root), "/")
}

// folder is open, so what is done in it stays there whatever is renamed meanwhile.
type folder struct {
	*os.File
	// path is where the machine has it, without links.
	path string
	stat unix.Stat_t
	// isSettled says that only root can have put it at its path.
	isSettled bool
}

func (f *folder) fd() int { return int(f.Fd()) }

// isRoots takes this process's user for root too.
func isRoots(stat unix.Stat_t) bool { return stat.Uid == 0 || int(stat.Uid) == os.Geteuid() }

// isClosed reports whether only root may write to a folder. The group's bits also bound what an access list grants.
func isClosed(stat unix.Stat_t) bool { return isRoots(stat) && stat.Mode&0o022 == 0 }

// isRootsAlone reports whether only root can have put anything into the folder, or have put that at its path.
func (f *folder) isRootsAlone() bool { return f.isSettled && isClosed(f.stat) }

func (f *folder) isSticky() bool { return f.stat.Mode&unix.S_ISVTX != 0 }

// lstat describes an entry, and not what it may lead to.
func (f *folder) lstat(name string) (stat unix.Stat_t, err error) {
	err = unix.Fstatat(f.fd(), name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return stat, err
}

func openFolder(in int, name, path string, flags int) (*folder, error) {
	fd, err := unix.Openat(in, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC|flags, 0)
	if err != nil {
		return nil, err
	}
	f := &folder{File: os.NewFile(uintptr(fd), path), path: path}
	if err := unix.Fstat(fd, &f.stat); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// enter opens a folder in this one. It follows no link.
func (f *folder) enter(name string) (*folder, error) {
	inner, err := openFolder(f.fd(), name, filepath.Join(f.path, name), unix.O_NOFOLLOW)
	if err != nil {
		return nil, err
	}
	// In a sticky folder only owners rename, and to move a folder in from elsewhere one must be able to write to it.
	isPinned := f.isSettled && isRoots(f.stat) && f.isSticky() && isClosed(inner.stat)
	inner.isSettled = f.isRootsAlone() || isPinned
	return inner, nil
}

// readLink returns where an entry that is no folder leads, if it is a link that root alone can have made.
func (f *folder) readLink(name string) (string, error) {
	path := filepath.Join(f.path, name)
	stat, err := f.lstat(name)
	switch {
	case err != nil:
		return "", err
	case stat.Mode&unix.S_IFMT != unix.S_IFLNK:
		return "", failure.New(failure.WriteFailed, "Correct the path, or remove what is in its way.", "%s is not a folder", path)
	case !f.isRootsAlone() || !isRoots(stat):
		return "", failure.New(failure.WriteFailed, "If you trust the link, name the place that it leads to. Otherwise remove it.",
			"%s is a link that a user other than root could have planted", path)
	}
	target := make([]byte, unix.PathMax)
	length, err := unix.Readlinkat(f.fd(), name, target)
	if err != nil {
		return "", err
	}
	return string(target[:length]), nil
}

// openParent opens the folder that holds a file. It calls onMissing for each folder that is not there.
func (m *machine) openParent(file string, onMissing func(parent *folder, name string) error) (*folder, error) {
	top, err := openFolder(unix.AT_FDCWD, m.writeRoot()+"/", "/", 0)
	if err != nil {
		return nil, err
	}
	top.isSettled = true
	trail := []*folder{top}
	backTo := func(length int) {
		for _, left := range trail[length:] {
			left.Close()
		}
		trail = trail[:length]
	}
	defer backTo(0)

	var links int
	for names := m.namesIn(filepath.Dir(file)); len(names) > 0; {
		here, name := trail[len(trail)-1], names[0]
		names = names[1:]
		if name == ".." {
			backTo(max(1, len(trail)-1))
			continue
		}
		inner, err := here.enter(name)
		if errors.Is(err, fs.ErrNotExist) {
			if err = onMissing(here, name); err != nil {
				return nil, err
			}
			inner, err = here.enter(name)
		}
		if err == nil {
			trail = append(trail, inner)
			continue
		}
		if !errors.Is(err, unix.ENOTDIR) && !errors.Is(err, unix.ELOOP) {
			return nil, err
		}
		target, err := here.readLink(name)
		if err != nil {
			return nil, err
		}
		if links++; links > maxLinks {
			return nil, unix.ELOOP
		}
		if filepath.IsAbs(target) {
			backTo(1)
		}
		names = append(m.namesIn(target), names...)
	}
	parent := trail[len(trail)-1]
	trail = trail[:len(trail)-1]
	return parent, nil
}

// openExistingParent fails with fs.ErrNotExist if a folder is missing.
func (m *machine) openExistingParent(file string) (*folder, error) {
	return m.openParent(file, func(*folder, string) error { return fs.ErrNotExist })
}

// namesIn splits a path. As for Path, one that begins with the root does not get that twice.
func (m *machine) namesIn(path string) (names []string) {
	for name := range strings.SplitSeq(strings.TrimPrefix(path+"/", m.writeRoot()+"/"), "/") {
		if name != "" && name != "." {
			names = append(names, name)
		}
	}
	return names
}
