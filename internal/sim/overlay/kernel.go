//go:build linux

package overlay

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// mountProc shows the namespace's processes, and the kernel's settings for reading only.
func (o *Overlay) mountProc() error {
	if err := o.bindFolder("/proc", "/proc", 0); err != nil {
		return err
	}
	if err := makeReadOnly(o.Path("/proc")); err != nil {
		return err
	}
	return bindReadOnly(o.config.BootID, o.Path("/proc/sys/kernel/random/boot_id"))
}

// mountSys shows the hardware and the control groups, for reading only.
func (o *Overlay) mountSys() error {
	if !o.isMountPoint("/sys") {
		return nil
	}
	if err := o.bindFolder("/sys", "/sys", unix.MS_REC); err != nil {
		return err
	}
	// What the computer mounts there later would arrive writable.
	if err := unix.Mount("", o.Path("/sys"), "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("cannot make /sys private: %w", err)
	}
	for _, mount := range slices.Backward(o.mounts) {
		if !within("/sys", mount.Mountpoint) || !isOnWritableMount(o.Path(mount.Mountpoint)) {
			continue
		}
		if err := makeReadOnly(o.Path(mount.Mountpoint)); err != nil {
			return err
		}
	}
	return nil
}

// isOnWritableMount is false for a path that is out of reach, as one that a later mount hides.
func isOnWritableMount(path string) bool {
	var present unix.Statfs_t
	return unix.Statfs(path, &present) == nil && present.Flags&unix.ST_RDONLY == 0
}

// mountDev offers only devices that hold nothing, so that no disk can be formatted.
func (o *Overlay) mountDev() error {
	if err := o.mountNew("tmpfs", "/dev", "mode=755"); err != nil {
		return err
	}
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"} {
		if err := os.WriteFile(o.Path(device), nil, 0o644); err != nil {
			return err
		}
		// That keeps its owner and mode from change. It can still be written to.
		if err := bindReadOnly(device, o.Path(device)); err != nil {
			return err
		}
	}
	return errors.Join(
		o.mountNew("tmpfs", "/dev/shm", "mode=1777"),
		o.mountNew("devpts", "/dev/pts", "newinstance,ptmxmode=666"),
		os.Symlink("pts/ptmx", o.Path("/dev/ptmx")),
		os.Symlink("/proc/self/fd", o.Path("/dev/fd")),
		os.Symlink("fd/0", o.Path("/dev/stdin")),
		os.Symlink("fd/1", o.Path("/dev/stdout")),
		os.Symlink("fd/2", o.Path("/dev/stderr")),
		// Otherwise a write to a device that is missing would make a file, and succeed.
		makeReadOnly(o.Path("/dev")),
	)
}

func (o *Overlay) mountNew(kind, point, options string) error {
	return o.mountFolder(kind, point, kind, unix.MS_NOSUID, options)
}
