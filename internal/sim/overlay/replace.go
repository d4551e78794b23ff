//go:build linux

package overlay

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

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
	dir, err := os.MkdirTemp(o.config.Stage, "program")
	if err != nil {
		return err
	}
	source := filepath.Join(dir, "program")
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
