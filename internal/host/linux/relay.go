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
)

// stragglers is how long output may still arrive after a command ends, as from `exec > >(tee log)`.
const stragglers = 200 * time.Millisecond

// relay carries a command's output through a pipe. A file would put secrets on disk before
// they are redacted, and `echo >/dev/stderr` would truncate it just as a script fails.
type relay struct {
	entrance, exit *os.File
	to             unfailing
	copied         chan error
}

func newRelay(to io.Writer, user host.User) (*relay, error) {
	exit, entrance, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	if !user.IsSelf() {
		// Opening /dev/stderr opens the pipe anew, with a permission check.
		if err := entrance.Chown(user.UID, user.GID); err != nil {
			return nil, errors.Join(err, entrance.Close(), exit.Close())
		}
	}
	r := &relay{entrance: entrance, exit: exit, to: unfailing{to}, copied: make(chan error, 1)}
	go func() {
		_, err := io.Copy(r.to, exit)
		r.copied <- err
	}()
	return r, nil
}

// finish delivers what the command wrote. If a daemon still holds the pipe, another process takes over the
// reading for as long as that lives, so that it neither blocks nor dies of SIGPIPE when the runner exits.
func (r *relay) finish(env host.Env) {
	defer r.exit.Close()
	r.entrance.Close()
	_ = r.exit.SetReadDeadline(time.Now().Add(stragglers))
	if <-r.copied == nil {
		return
	}
	_ = r.exit.SetReadDeadline(time.Time{})
	if waiting, err := unix.IoctlGetInt(int(r.exit.Fd()), unix.TIOCINQ); err == nil {
		_, _ = io.CopyN(r.to, r.exit, int64(waiting))
	}
	if log, isLog := r.to.Writer.(continuable); isLog && r.continueLog(log, env) == nil {
		return
	}
	r.discardRest(env)
}

// continuable is a log that another process can go on with, given the bytes that HandOver returns.
type continuable interface{ HandOver() ([]byte, error) }

func (*machine) HandedOver() *os.File {
	const firstExtraFile = 3
	return os.NewFile(firstExtraFile, "handover")
}

// continueLog leaves the pipe to LogCommand.
func (r *relay) continueLog(log continuable, env host.Env) error {
	exit, entrance, err := os.Pipe()
	if err != nil {
		return err
	}
	defer entrance.Close()
	defer exit.Close()
	handover, err := log.HandOver()
	if err != nil {
		return err
	}
	// This very binary, even if an upgrade has just replaced the installed one.
	logger := exec.Command("/proc/self/exe", host.RunnerCommand, host.LogCommand)
	logger.Args[0] = "afterboot"
	logger.Stdin = r.exit
	logger.ExtraFiles = []*os.File{exit}
	logger.Env = []string{rootVariable + "=" + env.Get(rootVariable)} // a proxy variable may hold a password
	if err := detach(logger); err != nil {
		return err
	}
	exit.Close() // so that the write fails, and does not block, if the process dies
	_, err = entrance.Write(handover)
	return err
}

// discardRest is for output that no log takes, such as that of a check before its step.
func (r *relay) discardRest(env host.Env) {
	if cat, ok := lookPath(withStandardPath(env), "cat"); ok {
		sink := exec.Command(cat)
		sink.Stdin, sink.Env = r.exit, env.Essential()
		_ = detach(sink) // without it the daemon is no worse off
	}
}

// unfailing keeps a command running when its log cannot be written, as on a full disk.
type unfailing struct{ io.Writer }

func (u unfailing) Write(p []byte) (int, error) {
	_, _ = u.Writer.Write(p)
	return len(p), nil
}
