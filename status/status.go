// Package status reads and writes the file through which a VM extension reports to Azure.
//
// The guest agent uploads that file as it finds it. One that is half-written, too big or not
// UTF-8 loses the report, at worst for the whole VM, so [Write] never produces one.
package status

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
)

// State is how far an operation has come.
type State string

// The states that the agent knows. Azure waits until it sees Success or Error.
const (
	Transitioning State = "transitioning"
	Success       State = "success"
	Warning       State = "warning"
	Error         State = "error"
)

// Pending starts the message of a transitioning substatus whose work has not begun.
// That tells it from one that is running when a status has to be cut down.
const Pending = "Pending"

// Status is the report on one sequence number.
type Status struct {
	State     State       `json:"state"`
	Operation string      `json:"operation"`
	Code      int         `json:"code"`
	Message   string      `json:"message"`
	Substatus []Substatus `json:"substatus,omitempty"`
}

// Substatus is the report on one part of the work. The first line of its message should stand
// by itself, since the rest is the first thing to go when space runs out.
type Substatus struct {
	Name    string `json:"name"`
	State   State  `json:"state"`
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// Path returns the file in which the agent looks for a sequence number's status.
func Path(folder string, sequence int) string {
	return filepath.Join(folder, strconv.Itoa(sequence)+".status")
}

// Write replaces the file at path in one move and returns once that is on disk.
// It repairs invalid UTF-8 and cuts the status down to [MaxSize] if it must.
//
// It never creates the folder: when that is gone, the agent has removed the handler.
func Write(path string, s Status) error {
	if err := s.check(); err != nil {
		return fmt.Errorf("cannot write status: %w", err)
	}
	if err := durable.WriteFile(path, fit(s, time.Now()), 0o600); err != nil {
		return fmt.Errorf("cannot write status: %w", err)
	}
	return nil
}

// Read returns the status in the file at path.
func Read(path string) (Status, error) {
	data, err := durable.ReadFile(path)
	if err != nil {
		return Status{}, fmt.Errorf("cannot read status: %w", err)
	}
	var reports [1]report // without one, its state is not known
	err = json.Unmarshal(data, &reports)
	s := reports[0].status()
	if err := cmp.Or(err, s.check()); err != nil {
		return Status{}, fmt.Errorf("cannot read status %s: %w", path, err)
	}
	return s, nil
}

// check refuses a state that would make the agent discard the file.
func (s Status) check() error {
	if !s.State.known() {
		return fmt.Errorf("%q is not a state", s.State)
	}
	for _, sub := range s.Substatus {
		if !sub.State.known() {
			return fmt.Errorf("%q, in substatus %q, is not a state", sub.State, sub.Name)
		}
	}
	return nil
}

func (s State) known() bool {
	return s == Transitioning || s == Success || s == Warning || s == Error
}
