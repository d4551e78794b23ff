//go:build linux

package linux

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/relay"
)

// pipes implements relay.System.
type pipes struct{ env host.Env }

// shareStreams lets a command's user open /dev/stderr, which opens the pipe anew, with a permission check.
func shareStreams(streams relay.Streams, user host.User) error {
	if user.IsSelf() {
		return nil
	}
	return errors.Join(streams.Stdout.Chown(user.UID, user.GID), streams.Stderr.Chown(user.UID, user.GID))
}

func (pipes) Copy(to io.Writer, pipe *os.File, stop <-chan struct{}) (isHeld bool) {
	ended := make(chan error, 1)
	go func() {
		_, err := io.Copy(to, pipe)
		ended <- err
	}()
	select {
	case err := <-ended:
		return err != nil
	case <-stop:
	}
	_ = pipe.SetReadDeadline(time.Now())
	if <-ended == nil {
		return false
	}
	_ = pipe.SetReadDeadline(time.Time{})
	if waiting, err := unix.IoctlGetInt(int(pipe.Fd()), unix.TIOCINQ); err == nil {
		_, _ = io.CopyN(to, pipe, int64(waiting))
	}
	return true
}

func (*machine) HandedOver() *os.File {
	const firstExtraFile = 3
	return os.NewFile(firstExtraFile, "handover")
}

func (p pipes) StartLogger(daemon, handover *os.File) error {
	// This very binary, even if an upgrade has just replaced the installed one.
	logger := exec.Command("/proc/self/exe", host.RunnerCommand, host.LogCommand)
	logger.Args[0] = "afterboot"
	logger.Stdin = daemon
	logger.ExtraFiles = []*os.File{handover}
	logger.Env = []string{rootVariable + "=" + p.env.Get(rootVariable)} // a proxy variable may hold a password
	return detach(logger)
}

func (p pipes) Discard(daemon *os.File) {
	if cat, ok := lookPath(withStandardPath(p.env), "cat"); ok {
		sink := exec.Command(cat)
		sink.Stdin, sink.Env = daemon, p.env.Essential()
		_ = detach(sink) // without it the daemon is no worse off
	}
}
