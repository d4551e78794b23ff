package output

import (
	"bytes"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"io"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/redact"
)

// handover is what another process needs to go on with a log. Both processes are the same binary.
type handover struct {
	Log     Log
	MaxPart int64
	Ticket  string
	Stream  redact.Stream
}

// HandOver returns what Continue needs. That holds secrets, so it may travel only through a pipe.
func (w *writer) HandOver() ([]byte, error) {
	ticket, err := w.capped.log.ticket()
	if err != nil {
		return nil, err
	}
	stream, _ := w.Suspend() // a log that cannot be written now may have room later
	var encoded bytes.Buffer
	err = gob.NewEncoder(&encoded).Encode(handover{Log: w.capped.log, MaxPart: w.capped.maxPart, Ticket: ticket, Stream: stream})
	return encoded.Bytes(), err
}

// Continue adds what a daemon prints to the log that was handed over, until that log is cleared.
// Whatever goes wrong it reads to the end, so that the daemon neither blocks nor dies of SIGPIPE.
func Continue(handedOver, daemon io.Reader) error {
	var h handover
	err := gob.NewDecoder(handedOver).Decode(&h)
	if err == nil {
		h.copyFrom(daemon)
	}
	_, drainErr := io.Copy(io.Discard, daemon)
	return errors.Join(err, drainErr)
}

// copyFrom returns when the daemon has ended, or the log has been cleared.
func (h handover) copyFrom(daemon io.Reader) {
	file := &capped{log: h.Log, maxPart: h.MaxPart, ticket: h.Ticket}
	defer file.close()
	w := h.Stream.Resume(file)
	defer w.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := daemon.Read(buffer)
		_, writeErr := w.Write(buffer[:n]) // a full disk may have room again later
		if readErr != nil || errors.Is(writeErr, errCleared) {
			return
		}
	}
}

// ticketFile holds the log's ticket, once a daemon has been left to write to it.
func (l Log) ticketFile() string { return string(l) + ".daemon" }

// ticket returns a random text that lasts until the log is cleared. It keeps an earlier
// run's daemon out of a later run's log, whose secrets its redactor would not know.
func (l Log) ticket() (string, error) {
	if ticket, _ := durable.ReadFile(l.ticketFile()); len(ticket) > 0 {
		return string(ticket), nil
	}
	ticket := rand.Text()
	return ticket, durable.Overwrite(l.ticketFile(), []byte(ticket))
}

// honours reports whether a daemon with this ticket may write. It never brings back a log that is being removed.
func (l Log) honours(ticket string) bool {
	current, _ := durable.ReadFile(l.ticketFile())
	return durable.Exists(string(l)) && string(current) == ticket
}
