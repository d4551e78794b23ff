//go:build linux

package linux

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/internal/host"
)

// runInStandIn runs a command that finds its stand-in at its folder's path, while all other processes
// see the folder itself. Without the right to mount, it works in the stand-in, and what is shared are links.
func (m *machine) runInStandIn(ctx context.Context, c host.Command) (exit host.Exit, err error) {
	onDoomedThread(func() {
		c.Dir, err = enterStandIn(*c.StandIn, c.Dir)
		if err == nil {
			exit, err = m.run(ctx, c)
		}
	})
	return exit, err
}

// enterStandIn gives this thread, and what it starts, mounts that no other process sees. It returns where to work.
func enterStandIn(s host.StandIn, dir string) (workDir string, err error) {
	mayMount := unix.Unshare(unix.CLONE_NEWNS) == nil && unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") == nil
	own, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer own.Close()
	standIn, err := os.OpenRoot(s.Dir)
	if err != nil {
		return "", err
	}
	defer standIn.Close()
	for _, name := range s.Shared {
		if mayMount {
			err = share(own, standIn, name)
		} else {
			err = standIn.Symlink(filepath.Join(dir, name), name)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // a daemon's file may have gone
			return "", err
		}
	}
	if !mayMount {
		return s.Dir, nil
	}
	return dir, unix.Mount(s.Dir, dir, "", unix.MS_REC|unix.MS_BIND, "")
}

// share makes an entry of one folder appear in another as what it is. A link to it would look different to find, stat or du.
func share(from, to *os.Root, name string) error {
	if target, err := from.Readlink(name); err == nil {
		return to.Symlink(target, name)
	}
	source, err := from.OpenFile(name, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = to.Mkdir(name, 0o700)
	} else {
		err = to.WriteFile(name, nil, 0o600)
	}
	if err != nil {
		return err
	}
	point, err := to.OpenFile(name, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer point.Close()
	return unix.Mount(pathOf(source.Fd()), pathOf(point.Fd()), "", unix.MS_REC|unix.MS_BIND, "")
}

// pathOf names exactly what is open, whatever its user has done to its name since.
func pathOf(fd uintptr) string { return "/proc/self/fd/" + strconv.Itoa(int(fd)) }

// onDoomedThread calls fn on a thread that ends with it. That is never the first one, whose mounts /proc/self shows.
func onDoomedThread(fn func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			fn()
			return
		}
		defer runtime.UnlockOSThread()
		onDoomedThread(fn)
	}()
	<-done
}
