// Package checkpoint is Afterboot's durable, versioned state.
//
// Each record is a JSON file that is replaced whole, and every change of state is one such
// replacement. So no crash leaves a torn record, and a step costs the same however many there are.
package checkpoint

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/reserve"
)

// Format is the version of all that is stored. A release opens its own format and every earlier one.
const Format = 1

const (
	headerName = "header"
	runName    = "run"
	stepsDir   = "steps"
	keySize    = 32
)

// ErrNone means that there is no checkpoint, or only another VM's.
var ErrNone = errors.New("no settings have been applied to this machine")

type header struct {
	Format int    `json:"format"`
	VM     string `json:"vm"`
	Key    Key    `json:"key"`
	// Inherited is the last request of the VM whose backup this one was made from, until its steps are adopted.
	Inherited int `json:"inherited,omitempty"`
}

// Store is the checkpoint in one folder.
type Store struct {
	dir    string
	header header
	// unsaved has the outcomes that the disk would not take. Only the runner saves steps, one at a time.
	unsaved map[string]Step
}

// Open opens the checkpoint of the VM with this id. Damage is an error, never a fresh start.
func Open(dir, vm string) (*Store, error) {
	s, err := readHeader(dir)
	if err != nil {
		return nil, err
	}
	if s.header.VM != "" && s.header.VM != vm {
		return nil, ErrNone
	}
	if err := s.checkHeader(); err != nil {
		return nil, err
	}
	return s, nil
}

func readHeader(dir string) (*Store, error) {
	s := &Store{dir: dir, unsaved: map[string]Step{}}
	h, err := Load[*header](s, headerName)
	if err != nil {
		return nil, err
	}
	if h == nil {
		if records, _ := filepath.Glob(filepath.Join(dir, "[a-z]*")); len(records) > 0 {
			return nil, damaged(s.path(headerName), fs.ErrNotExist)
		}
		return nil, ErrNone
	}
	s.header = *h
	return s, nil
}

func (s *Store) checkHeader() error {
	switch h := s.header; {
	case h.Format > Format:
		return failure.New(failure.StateUnreadable, "Go back to the newer version of Afterboot.",
			"the state in %s has format %d, and this version reads up to %d", s.dir, h.Format, Format)
	case h.Format < 1 || h.VM == "" || len(h.Key) != keySize:
		return damaged(s.path(headerName), errors.New("a field is missing"))
	}
	return nil
}

// Create starts an empty checkpoint.
func Create(dir, vm string) (*Store, error) {
	s := &Store{dir: dir, header: header{Format: Format, VM: vm, Key: make(Key, keySize)}, unsaved: map[string]Step{}}
	rand.Read(s.header.Key)
	return s, Save(s, headerName, s.header)
}

// Destroy removes a checkpoint in one step, so that a crash cannot leave a part that looks like damage.
func Destroy(dir string) error {
	aside := dir + ".removed"
	if err := os.RemoveAll(aside); err != nil {
		return err
	}
	if err := os.Rename(dir, aside); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	fault.At("after", "move", dir)
	return errors.Join(durable.SyncDir(filepath.Dir(dir)), os.RemoveAll(aside))
}

// Key returns this VM's key.
func (s *Store) Key() Key { return s.header.Key }

// Run returns the record of the current request; it is zero if there has been none.
func (s *Store) Run() (Run, error) { return Load[Run](s, runName) }

// SaveRun replaces the record of the current request.
func (s *Store) SaveRun(run Run) error {
	if !run.Active {
		return save(s, runName, run, reserve.Vital)
	}
	return Save(s, runName, run)
}

// Steps returns the record of every step that has been reached on this VM.
func (s *Store) Steps() (map[string]Step, error) {
	own, _, err := s.StepsAndInherited()
	return own, err
}

func (s *Store) allSteps() (map[string]Step, error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, stepsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	steps := make(map[string]Step, len(entries))
	for _, entry := range entries {
		name, isRecord := strings.CutSuffix(entry.Name(), ".json")
		if !isRecord {
			continue // a temporary file that a crash left
		}
		record := filepath.Join(stepsDir, name)
		if steps[name], err = Load[Step](s, record); err != nil {
			return nil, err
		}
		if steps[name].Phase == "" && steps[name].Forced == 0 {
			return nil, damaged(s.path(record), errors.New("it has no phase"))
		}
	}
	return steps, nil
}

// SaveStep replaces one step's record. The start of an attempt is saved only with room in reserve
// for its outcome. An outcome that cannot be saved all the same is kept for CatchUp.
func (s *Store) SaveStep(name string, step Step) error {
	record := filepath.Join(stepsDir, name)
	if step.Phase == Running {
		if err := reserve.Fill(s.dir); err != nil {
			return fmt.Errorf("cannot set room aside for the outcome of step %q: %w", name, err)
		}
		return Save(s, record, step)
	}
	err := save(s, record, step, reserve.Vital)
	if delete(s.unsaved, name); err != nil {
		s.unsaved[name] = step
	}
	return err
}

// Behind reports whether this process knows of an outcome that is not on disk.
func (s *Store) Behind() bool { return len(s.unsaved) > 0 }

// CatchUp saves those outcomes, and then fails unless there is room to start another step.
func (s *Store) CatchUp() error {
	for name, step := range maps.Clone(s.unsaved) {
		if err := s.SaveStep(name, step); err != nil {
			return err
		}
	}
	return reserve.Fill(s.dir)
}

// Verify fails if any record is damaged, but for those named, so that damage is found before anything runs.
func (s *Store) Verify(except ...string) error {
	return fs.WalkDir(os.DirFS(s.dir), ".", func(path string, _ fs.DirEntry, err error) error {
		if name, isRecord := strings.CutSuffix(path, ".json"); err == nil && isRecord && !slices.Contains(except, name) {
			_, err = Load[json.RawMessage](s, name)
		}
		return err
	})
}

// Load reads the record with this name. One that was never saved is the zero value.
func Load[T any](s *Store, name string) (T, error) {
	var record T
	data, err := os.ReadFile(s.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return record, nil
	} else if err != nil {
		return record, fmt.Errorf("cannot read the checkpoint: %w", err)
	}
	if err := json.Unmarshal(data, &record); err != nil {
		return record, damaged(s.path(name), err)
	}
	return record, nil
}

// Save replaces the record with this name, and returns once that is on disk.
func Save[T any](s *Store, name string, record T) error {
	return save(s, name, record, reserve.Notable)
}

func save[T any](s *Store, name string, record T, need reserve.Need) error {
	data, err := json.Marshal(record)
	if err == nil {
		err = reserve.Write(s.dir, need, func() error {
			if err := durable.MkdirAll(filepath.Dir(s.path(name)), 0o700); err != nil {
				return err
			}
			return durable.WriteFile(s.path(name), append(data, '\n'), 0o600)
		})
	}
	if err != nil {
		return fmt.Errorf("cannot write the checkpoint: %w", err)
	}
	return nil
}

func (s *Store) path(name string) string { return filepath.Join(s.dir, name+".json") }

func damaged(path string, why error) error {
	return failure.New(failure.StateUnreadable,
		"Restore the file, or run `afterboot clean` and update the extension, after which every step runs again.",
		"%s is damaged: %v", path, why)
}
