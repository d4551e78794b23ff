//go:build linux

package overlay

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// largestCopy is the size above which a file is not copied into memory.
const largestCopy = 1 << 20

// copyFile is for a file that no overlay covers. A large one is there to read, but not to change.
func (o *Overlay) copyFile(source, path string) error {
	target := o.Path(path)
	if err := os.Remove(target); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.Size() <= largestCopy {
		return copyContent(source, target)
	}
	if err := os.WriteFile(target, nil, 0o644); err != nil {
		return err
	}
	return bindReadOnly(source, target)
}

// takeOverSystemFiles lets an ordinary user's root write where a VM's root usually does. The kernel
// lets it change nothing that the real root owns, so those folders, and the files of /etc, get
// copies among the changes to dir. All of /usr would take too long.
func takeOverSystemFiles(dir, changes string) error {
	const deepest = 4 // as in /usr/lib/systemd/system
	inEtc := within("/etc", dir)
	inSystem := slices.ContainsFunc([]string{"/boot", "/opt", "/srv", "/usr", "/var"}, func(top string) bool { return within(top, dir) })
	if !inEtc && !inSystem {
		return nil
	}
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, unreadable error) error {
		wanted := unreadable == nil && path != dir && (entry.IsDir() || inEtc && isSmallFile(entry))
		if !wanted || unix.Access(path, unix.R_OK) != nil {
			return nil //nolint:nilerr // what this user cannot read stays as it is
		}
		target := filepath.Join(changes, strings.TrimPrefix(path, dir))
		if !entry.IsDir() {
			return copyContent(path, target)
		}
		if err := errors.Join(os.Mkdir(target, 0o755), copyOwnerAndMode(path, target)); err != nil {
			return err
		}
		if !inEtc && strings.Count(path, "/") >= deepest {
			return fs.SkipDir
		}
		return nil
	})
}

func isSmallFile(entry fs.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && info.Mode().IsRegular() && info.Size() <= largestCopy
}

func copyContent(source, target string) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	if err := os.WriteFile(target, content, 0o600); err != nil {
		return err
	}
	return copyOwnerAndMode(source, target)
}

func copyLink(source, target string) error {
	destination, err := os.Readlink(source)
	if err != nil {
		return err
	}
	return os.Symlink(destination, target)
}

func copyOwnerAndMode(source, target string) error {
	var original syscall.Stat_t
	if err := syscall.Stat(source, &original); err != nil {
		return err
	}
	_ = os.Chown(target, int(original.Uid), int(original.Gid)) // root keeps what belongs to a user whom its namespace lacks
	return syscall.Chmod(target, original.Mode)
}

func bindReadOnly(source, target string) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("cannot mount %s: %w", source, err)
	}
	if err := makeReadOnly(target); err != nil {
		return errors.Join(err, unix.Unmount(target, unix.MNT_DETACH))
	}
	return nil
}

// makeReadOnly changes one mount, and not the file system behind it.
func makeReadOnly(point string) error {
	var present unix.Statfs_t
	if err := unix.Statfs(point, &present); err != nil {
		return fmt.Errorf("cannot look at %s: %w", point, err)
	}
	// A user namespace may not drop these. They have the same values in both calls.
	kept := uintptr(present.Flags) & (unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC)
	if err := unix.Mount("", point, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|kept, ""); err != nil {
		return fmt.Errorf("cannot make %s read-only: %w", point, err)
	}
	return nil
}

// PutProgram puts a program at a path of the copy, in place of any file or link there.
// It is for a copy in which nothing runs yet.
func (o *Overlay) PutProgram(path string, content []byte) error {
	target := o.Path(path)
	dir := filepath.Dir(target)
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	if resolved != dir {
		return fmt.Errorf("cannot write %s: a link on the way may lead out of the overlay", path)
	}
	// A package can be upgraded over a file and not over a mount, so a mount is the second choice.
	if err := os.Remove(target); err != nil && !errors.Is(err, os.ErrNotExist) {
		return o.mountProgram(target, content)
	}
	return errors.Join(os.WriteFile(target, content, 0o755), os.Chmod(target, 0o755))
}

// mountProgram covers what an ordinary user's root may not remove.
func (o *Overlay) mountProgram(target string, content []byte) error {
	source := filepath.Join(o.config.Stage, "program-"+rand.Text())
	if err := os.WriteFile(source, content, 0o755); err != nil {
		return err
	}
	// Unlike mount, these calls cover a link itself, and not what it leads to.
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
