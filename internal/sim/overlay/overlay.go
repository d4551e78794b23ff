//go:build linux

// Package overlay gives programs a throw-away copy of this computer's files. What they change is
// held in memory. It guards against accidents and is no sandbox: the network stays within reach.
//
// The caller is root in PID and mount namespaces of its own, and goes on seeing the real files.
package overlay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/moby/sys/mountinfo"
)

// Config names real paths, which exist and lead through no link.
type Config struct {
	// Stage is an empty folder in which to mount everything.
	Stage string
	// Shared is the one folder whose changes are real. It has the same path inside.
	Shared string
	// Run takes the place of /run, and so hides the sockets of the computer's services.
	Run string
	// BootID is a file that takes the place of the kernel's boot id.
	BootID string
}

// Overlay is a mounted copy.
type Overlay struct {
	// LeftEmpty lists the mounts that the kernel would not copy, each with the reason.
	LeftEmpty []error

	config Config
	mounts []*mountinfo.Info // the computer's
	layers int
}

// Mount makes the copy. The caller closes it.
func Mount(config Config) (*Overlay, error) {
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, err
	}
	if err := unix.Mount("tmpfs", config.Stage, "tmpfs", 0, "mode=755"); err != nil {
		return nil, fmt.Errorf("cannot mount a tmpfs: %w", err)
	}
	o := &Overlay{config: config, mounts: table}
	for _, step := range []func() error{
		o.mountRoot, o.mountProc, o.mountSys, o.mountDev, o.mountShared, o.keepNameServers, o.Boot,
	} {
		if err := step(); err != nil {
			return nil, errors.Join(err, o.Close())
		}
	}
	return o, nil
}

// Close throws the copy away.
func (o *Overlay) Close() error {
	if err := unix.Unmount(o.config.Stage, unix.MNT_DETACH); err != nil {
		return fmt.Errorf("cannot detach the overlay: %w", err)
	}
	return nil
}

// Boot leaves the folders that live in memory as a boot does.
func (o *Overlay) Boot() error {
	for _, dir := range []string{"/run", "/dev/shm"} {
		if err := o.empty(dir); err != nil {
			return fmt.Errorf("cannot empty %s: %w", dir, err)
		}
	}
	// On some distributions every program is found through a link in /run.
	entries, _ := os.ReadDir("/run") // not every computer has one
	for _, entry := range entries {
		path := filepath.Join("/run", entry.Name())
		if entry.Type() != fs.ModeSymlink {
			continue
		}
		if err := copyLink(path, o.Path(path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	locks := o.Path("/run/lock")
	if _, err := os.Lstat(locks); err == nil {
		return nil
	}
	return errors.Join(os.Mkdir(locks, 0o755), os.Chmod(locks, fs.ModeSticky|0o777))
}

// Path is where this process finds a file of the copy. A link there may lead out of the copy.
func (o *Overlay) Path(path string) string { return filepath.Join(o.config.Stage, "root", path) }

// empty spares the shared folder, which may lie in dir.
func (o *Overlay) empty(dir string) error {
	entries, err := os.ReadDir(o.Path(dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case path == o.config.Shared:
		case entry.IsDir() && within(path, o.config.Shared):
			err = errors.Join(err, o.empty(path))
		default:
			err = errors.Join(err, os.RemoveAll(o.Path(path)))
		}
	}
	return err
}

func (o *Overlay) mountShared() error {
	if err := o.bindFolder(o.config.Run, "/run", 0); err != nil {
		return err
	}
	return o.bindFolder(o.config.Shared, o.config.Shared, 0)
}

// mountFolder mounts at a folder of the copy, which it makes if need be.
func (o *Overlay) mountFolder(source, point, kind string, flags uintptr, options string) error {
	if err := os.MkdirAll(o.Path(point), 0o755); err != nil {
		return err
	}
	if err := unix.Mount(source, o.Path(point), kind, flags, options); err != nil {
		return fmt.Errorf("cannot mount %s: %w", point, err)
	}
	return nil
}

func (o *Overlay) bindFolder(source, point string, flags uintptr) error {
	return o.mountFolder(source, point, "", unix.MS_BIND|flags, "")
}

// keepNameServers copies resolv.conf, which is often a link into the computer's /run.
func (o *Overlay) keepNameServers() error {
	const path = "/etc/resolv.conf"
	target, _ := filepath.EvalSymlinks(path) // without one there is nothing to keep
	if !within("/run", target) {
		return nil
	}
	return o.copyFile(target, path)
}

func (o *Overlay) isMountPoint(path string) bool {
	return slices.ContainsFunc(o.mounts, func(mount *mountinfo.Info) bool { return mount.Mountpoint == path })
}

func (o *Overlay) hasMountBelow(dir string) bool {
	return slices.ContainsFunc(o.mounts, func(mount *mountinfo.Info) bool { return mount.Mountpoint != dir && within(dir, mount.Mountpoint) })
}

// within reports whether path is dir or lies below it.
func within(dir, path string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}
