// Package store is Afterboot's durable, versioned state: the records, their place on the disk and their locks.
//
// All records are in one journal, so that any of them can change together and none can be lost
// without notice. Reading takes no lock. A method that writes says who must hold Home.Locked.
package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/reserve"
	"github.com/afterboot/afterboot/internal/store/format1"
	"github.com/afterboot/afterboot/internal/store/journal"
	"github.com/afterboot/afterboot/internal/vmkey"
)

// Store is the state in one Place. It is safe for concurrent use.
type Store struct {
	Place

	mu      sync.Mutex
	header  header
	journal *journal.Journal
	// staged has changes that go to the disk with the next write.
	staged  journal.Records
	decoded map[string]decoded
}

// decoded saves a record from being decoded again while its text is the same.
type decoded struct {
	text  []byte
	value any
}

// Open opens the state of the VM with this id, and changes nothing. Damage is an error, never a fresh start.
func Open(p Place, vm string) (*Store, error) {
	h, err := p.readHeader()
	if err != nil {
		return nil, err
	}
	if h.VM != "" && h.VM != vm {
		return nil, ErrNone
	}
	return open(p, h)
}

func open(p Place, h header) (*Store, error) {
	if err := p.checkHeader(h); err != nil {
		return nil, err
	}
	return &Store{
		Place: p, header: h, journal: journal.New(p.journalFile(), h.Key),
		staged: journal.Records{}, decoded: map[string]decoded{},
	}, nil
}

// Create starts an empty state.
func Create(p Place, vm string) (*Store, error) {
	h := header{Format: Format, VM: vm, Key: vmkey.New()}
	if err := p.writeHeader(h); err != nil {
		return nil, err
	}
	return open(p, h)
}

func (p Place) journalFile() string { return filepath.Join(p.Checkpoint(), "journal") }

// Stamp changes with the records, as durable.Unchanged tells. It is nil if there are none.
func (p Place) Stamp() fs.FileInfo {
	info, _ := os.Stat(p.journalFile())
	return info
}

// Key returns this VM's key.
func (s *Store) Key() vmkey.Key { return s.header.Key }

// read returns the records as they are on the disk. The caller must hold s.mu.
func (s *Store) read() (journal.Records, error) {
	if s.isFormat1() {
		return s.readFormat1()
	}
	records, err := s.journal.Read()
	return records, s.explain(err)
}

func (s *Store) explain(err error) error {
	if !errors.Is(err, journal.ErrDamaged) {
		return err
	}
	h, headerErr := s.readHeader()
	if errors.Is(headerErr, ErrNone) || (headerErr == nil && !bytes.Equal(h.Key, s.header.Key)) {
		return failure.New(failure.StateUnreadable, "Run `afterboot clean` and deploy again, after which every step runs again.",
			"the state in %s was deleted during the run", s.StateDir)
	}
	if _, statErr := os.Stat(s.journalFile()); errors.Is(statErr, fs.ErrNotExist) {
		err = fs.ErrNotExist
	}
	return Damaged(s.journalFile(), err)
}

// decode must be called with s.mu held. The value is shared, so nobody may change it in place.
func decode[T any](s *Store, name string, text []byte) (T, error) {
	known := s.decoded[name]
	value, sameType := known.value.(T)
	if sameType && bytes.Equal(known.text, text) {
		return value, nil
	}
	var fresh T
	if len(text) == 0 {
		return fresh, nil
	}
	if err := json.Unmarshal(text, &fresh); err != nil {
		return fresh, Damaged(s.journalFile(), fmt.Errorf("its record %s cannot be read: %w", name, err))
	}
	s.decoded[name] = decoded{text, fresh}
	return fresh, nil
}

// Load reads the record with this name. One that was never saved is the zero value. Maps and slices in it are shared.
func Load[T any](s *Store, name string) (record T, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	records, err := s.read()
	if err != nil {
		return record, err
	}
	return decode[T](s, name, records[name])
}

// loadAll reads the records whose names have this prefix, and returns them without it.
func loadAll[T any](s *Store, prefix string) (map[string]T, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	records, err := s.read()
	if err != nil {
		return nil, err
	}
	all := map[string]T{}
	for name, text := range records {
		if short, found := strings.CutPrefix(name, prefix); found {
			if all[short], err = decode[T](s, name, text); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// Change is the new text of some records, by name.
type Change = journal.Records

// Put adds a record to a change.
func Put[T any](change Change, name string, record T) {
	text, err := json.Marshal(record)
	if err != nil {
		panic(err) // records are plain values
	}
	change[name] = text
}

// Save replaces one record, and returns once that is on disk. It takes the lock.
func Save[T any](s *Store, name string, record T) error {
	return s.Locked(func() error { return SaveLocked(s, name, record) })
}

// SaveLocked is Save for a caller that has the lock.
func SaveLocked[T any](s *Store, name string, record T) error {
	change := Change{}
	Put(change, name, record)
	return s.commit(change, reserve.Notable)
}

// commit writes a change, and all that is staged, in one move. The caller must have the lock.
func (s *Store) commit(change Change, need reserve.Need) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isFormat1() {
		return ErrOlderRunner
	}
	whole := maps.Clone(s.staged)
	maps.Copy(whole, change)
	if len(whole) == 0 {
		return nil
	}
	defer fault.Around("record", s.faultObject(whole))()
	if err := s.write(need, func() error { return s.explain(s.journal.Write(whole)) }); err != nil {
		return err
	}
	clear(s.staged)
	return nil
}

// faultObject names a change's records, and tells those of a named list from the default list's.
func (s *Store) faultObject(change Change) string {
	var prefix string
	if s.Name != listname.Default {
		prefix = string(s.Name) + ":"
	}
	return prefix + strings.Join(slices.Sorted(maps.Keys(change)), " "+prefix)
}

// Behind reports whether this process has staged something that is not on disk.
func (s *Store) Behind() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.staged) > 0
}

// WriteStaged puts what is staged on the disk. It takes the lock.
func (s *Store) WriteStaged() error {
	if !s.Behind() {
		return nil
	}
	return s.Locked(func() error { return s.commit(nil, reserve.Vital) })
}

// WriteStagedSoon is WriteStaged after a moment, unless another write has come by then and saved it a sync.
// If it fails the records stay staged, and the next write meets the error.
func (s *Store) WriteStagedSoon() {
	const moment = 5 * time.Millisecond
	time.AfterFunc(moment, func() { _ = s.WriteStaged() })
}

// CatchUp is WriteStaged, and then fails unless there is room to start another step.
func (s *Store) CatchUp() error {
	if err := s.WriteStaged(); err != nil {
		return err
	}
	return reserve.Fill(s.Checkpoint())
}

// Tidy frees what no record needs any more: copies of settings, what crashes have
// left, and the earlier text of records. The caller must have the lock.
func (s *Store) Tidy(q lifecycle.Queue) error {
	s.DropUnusedCopies(q)
	durable.RemoveLeftovers(s.Checkpoint())
	_ = format1.Remove(s.Checkpoint()) // the next call tries again
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.journal.Compact()
}
