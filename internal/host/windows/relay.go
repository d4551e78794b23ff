//go:build windows

package windows

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/host"
)

// pipes implements relay.System.
type pipes struct{ *machine }

// Copy cancels the read that is under way, since a pipe has no deadlines here.
func (pipes) Copy(to io.Writer, pipe *os.File, stop <-chan struct{}) (isHeld bool) {
	to = withoutZeros{to}
	handle := windows.Handle(pipe.Fd())
	ended := make(chan error, 1)
	go func() {
		_, err := io.Copy(to, stoppable{pipe, stop})
		ended <- err
	}()
	for cancelNow := stop; ; {
		select {
		case err := <-ended:
			_, _ = io.CopyN(to, pipe, int64(waitingIn(handle)))
			return err != nil
		case <-cancelNow:
			_ = windows.CancelIoEx(handle, nil) // a read that has yet to begin is found in the next round
			time.Sleep(time.Millisecond)
		}
	}
}

// withoutZeros makes English in UTF-16 readable, which some of Windows' own programs print. No other text has zero bytes.
type withoutZeros struct{ io.Writer }

func (w withoutZeros) Write(p []byte) (int, error) {
	_, err := w.Writer.Write(bytes.ReplaceAll(p, []byte{0}, nil))
	return len(p), err
}

// stoppable begins no read once stop is closed.
type stoppable struct {
	io.Reader
	stop <-chan struct{}
}

func (s stoppable) Read(p []byte) (int, error) {
	select {
	case <-s.stop:
		return 0, os.ErrDeadlineExceeded
	default:
		return s.Reader.Read(p)
	}
}

// HandedOver is in the place of standard output. A process inherits only the three standard files by name.
func (*machine) HandedOver() *os.File { return os.Stdout }

// StartLogger uses the installed program. If an upgrade has replaced that, and it cannot read the handover, it still empties the pipe.
func (p pipes) StartLogger(daemon, handover *os.File) error {
	logger := exec.Command(p.program(), host.RunnerCommand, host.LogCommand)
	logger.Stdin = daemon
	logger.Env = []string{rootVariable + "=" + p.root} // a proxy variable may hold a password
	if handover != nil {
		logger.Stdout = handover
	}
	return detach(logger)
}

func (p pipes) Discard(daemon *os.File) { _ = p.StartLogger(daemon, nil) } // without it the daemon is no worse off
