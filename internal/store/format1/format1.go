// Package format1 reads the state of Afterboot 0.1.0, in which each record was a file, and gives it today's shape.
package format1

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
)

// State is a whole checkpoint.
type State struct {
	Queue lifecycle.Queue
	Steps map[string]plan.Record
	// Others has the records whose shape has not changed, by name.
	Others map[string]json.RawMessage
}

// Damage says that a file of the checkpoint is not as it was written.
type Damage struct {
	File string
	Why  error
}

func (d *Damage) Error() string { return fmt.Sprintf("%s is damaged: %v", d.File, d.Why) }

// reader reads one checkpoint, and keeps the first error.
type reader struct {
	dir string
	err error
}

// load returns the zero value for a record that was never saved.
func load[T any](r *reader, name string) (record T) {
	text, err := os.ReadFile(filepath.Join(r.dir, name+".json"))
	if err == nil {
		if err := json.Unmarshal(text, &record); err != nil {
			r.damaged(name, err)
		}
	} else if !errors.Is(err, fs.ErrNotExist) && r.err == nil {
		r.err = fmt.Errorf("cannot read the checkpoint: %w", err)
	}
	return record
}

func (r *reader) damaged(name string, why error) {
	r.err = cmp.Or[error](r.err, &Damage{name + ".json", why})
}

// names lists the records in a folder of the checkpoint, as in "steps/hello".
func (r *reader) names(folder string) (names []string) {
	entries, err := os.ReadDir(filepath.Join(r.dir, folder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && r.err == nil {
		r.err = err
	}
	for _, entry := range entries {
		if name, isRecord := strings.CutSuffix(entry.Name(), ".json"); isRecord {
			names = append(names, folder+"/"+name)
		}
	}
	return names
}

// Read returns the checkpoint in dir, as it is after all that Postpone has put aside.
func Read(dir string) (State, error) {
	r := &reader{dir: dir}
	state := State{Steps: map[string]plan.Record{}, Others: map[string]json.RawMessage{}}
	run := load[run](r, "run")
	queue := load[queue](r, "queue")
	state.Queue = r.queue(queue, run)

	for _, name := range r.names("steps") {
		old := load[step](r, name)
		if old.Phase == "" && old.Forced == 0 {
			r.damaged(name, errors.New("it has no phase"))
		}
		state.Steps[filepath.Base(name)] = old.convert(run)
		state.Queue.LastID = max(state.Queue.LastID, old.Request, old.Forced)
	}

	for _, name := range append(r.names("waits"), "hold", "list", "uploads") {
		if text := load[json.RawMessage](r, name); text != nil {
			state.Others[name] = text
		}
	}
	if queue.Displaced != nil {
		state.Others["displaced"] = queue.Displaced.Report
	}

	for _, arrived := range load[[]*lifecycle.Arrived](r, postponedName) {
		var event lifecycle.Event = lifecycle.Disabled{}
		if arrived != nil {
			event = *arrived
		}
		state.Queue, _ = lifecycle.Next(state.Queue, event)
	}
	return state, r.err
}

// HasQueue reports whether dir still has the requests in this format.
func HasQueue(dir string) bool { return durable.Exists(filepath.Join(dir, "queue.json")) }

// postponedName is the file with the events that have come while a runner of this format was up.
const postponedName = "postponed"

// Postpone puts an arrival aside, or with nil a `disable`. Q is the queue that this leads to.
// The older runner hears only of where the request in force now has its status, which it keeps writing.
func Postpone(dir string, arrived *lifecycle.Arrived, q lifecycle.Queue) error {
	r := &reader{dir: dir}
	postponed := append(load[[]*lifecycle.Arrived](r, postponedName), arrived)
	old := load[map[string]json.RawMessage](r, "queue")
	if r.err != nil {
		return r.err
	}
	if err := write(dir, postponedName, postponed); err != nil {
		return err
	}
	if old["current"] == nil || q.Current == nil || !q.OwnsStatus(q.Current) {
		return nil
	}
	old["current"], _ = json.Marshal(q.Current.Request) // a plain value
	return write(dir, "queue", old)
}

func write[T any](dir, name string, record T) error {
	text, _ := json.Marshal(record) // a plain value
	return durable.WriteFile(filepath.Join(dir, name+".json"), text, 0o600)
}

// Remove deletes the files of this format, but for the header.
func Remove(dir string) (err error) {
	for _, name := range []string{"queue.json", "run.json", "report.json", "steps", "waits", "hold.json", "list.json", "uploads.json", postponedName + ".json"} {
		path := filepath.Join(dir, name)
		if _, missing := os.Lstat(path); missing == nil {
			err = errors.Join(err, os.RemoveAll(path))
			fault.At("after", "remove", path)
		}
	}
	return err
}
