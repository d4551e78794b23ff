package host

import (
	"context"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

// runInStandIn runs a command that finds its stand-in at its folder's path, while all
// other processes see the folder itself. Without the right to mount, it works in the stand-in.
func (m *Machine) runInStandIn(ctx context.Context, c Command) (exit Exit, err error) {
	onDoomedThread(func() {
		if c.StandIn.cover(c.Dir) != nil {
			c.Dir = c.StandIn.Dir
		}
		exit, err = m.run(ctx, c)
	})
	return exit, err
}

// cover gives this thread, and what it starts, mounts of its own.
func (s StandIn) cover(dir string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil { // or the others would see them
		return err
	}
	if err := unix.Mount(filepath.Dir(dir), s.Beside, "", unix.MS_REC|unix.MS_BIND, ""); err != nil {
		return err
	}
	return unix.Mount(s.Dir, dir, "", unix.MS_BIND, "")
}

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
