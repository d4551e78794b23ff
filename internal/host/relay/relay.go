// Package relay carries a command's output through a pipe. A file would put secrets on disk before
// they are redacted, and a script that opens its standard error anew would truncate it.
package relay

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/host"
)

// Stragglers is how long output may still arrive after a command ends, as from a process that it pipes its output through.
const Stragglers = 200 * time.Millisecond

// System is what differs between systems.
type System interface {
	// Copy copies from a pipe until that ends, or else until stop is closed. It then adds what
	// is waiting in the pipe, and reports that it is still held open.
	Copy(to io.Writer, pipe *os.File, stop <-chan struct{}) (isHeld bool)
	// StartLogger starts host.LogCommand, in a process that outlives this one.
	StartLogger(daemon, handover *os.File) error
	// Discard has such a process read a pipe to its end.
	Discard(daemon *os.File)
}

// Streams are the pipes for one command's output. Both may be the same.
type Streams struct {
	Stdout, Stderr *os.File
	relays         []*relay
}

// Open begins to copy to the command's writers. The caller must call Finish.
func Open(system System, c host.Command) (Streams, error) {
	var s Streams
	for _, to := range []io.Writer{c.Stdout, c.Stderr} {
		if to == nil {
			continue
		}
		r, err := newRelay(system, to)
		if err != nil {
			s.Finish()
			return Streams{}, err
		}
		s.relays = append(s.relays, r)
	}
	s.Stdout = s.relays[0].entrance
	s.Stderr = s.relays[len(s.relays)-1].entrance
	return s, nil
}

// Finish delivers what the command wrote. If a daemon still holds a pipe, another process takes over the
// reading for as long as that lives, so that it neither blocks nor dies of a broken pipe when the runner exits.
func (s Streams) Finish() {
	var closing sync.WaitGroup
	for _, r := range s.relays {
		closing.Go(r.finish)
	}
	closing.Wait()
}

type relay struct {
	system         System
	entrance, exit *os.File
	to             io.Writer
	stop           chan struct{}
	isHeld         chan bool
}

func newRelay(system System, to io.Writer) (*relay, error) {
	exit, entrance, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	r := &relay{system: system, entrance: entrance, exit: exit, to: to, stop: make(chan struct{}), isHeld: make(chan bool, 1)}
	go func() { r.isHeld <- system.Copy(Unfailing{to}, exit, r.stop) }()
	return r, nil
}

func (r *relay) finish() {
	defer r.exit.Close()
	r.entrance.Close()
	defer time.AfterFunc(Stragglers, func() { close(r.stop) }).Stop()
	if <-r.isHeld && r.continueLog() != nil {
		r.system.Discard(r.exit)
	}
}

// continuable is a log that another process can go on with, given the bytes that HandOver returns.
type continuable interface{ HandOver() ([]byte, error) }

// errNoLog is about output that no log takes, such as that of a check before its step.
var errNoLog = errors.New("the output goes to no log")

// continueLog leaves the pipe to host.LogCommand.
func (r *relay) continueLog() error {
	log, isLog := r.to.(continuable)
	if !isLog {
		return errNoLog
	}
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
	if err := r.system.StartLogger(r.exit, exit); err != nil {
		return err
	}
	exit.Close() // so that the write fails, and does not block, if the process dies
	_, err = entrance.Write(handover)
	return err
}

// Unfailing keeps a command running when its log cannot be written, as on a full disk.
type Unfailing struct{ io.Writer }

func (u Unfailing) Write(p []byte) (int, error) {
	_, _ = u.Writer.Write(p)
	return len(p), nil
}
