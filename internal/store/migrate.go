package store

import (
	"errors"
	"path/filepath"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/reserve"
	"github.com/afterboot/afterboot/internal/store/format1"
	"github.com/afterboot/afterboot/internal/store/journal"
)

// State of format 1 can be read at any time. It is migrated only when no runner of that format is up, since one that
// is in mid-step has an outcome to save. Until then a request is put aside, and counts as if it had been recorded.

// ErrOlderRunner means that a change has to wait for the migration.
var ErrOlderRunner = errors.New("an earlier version of Afterboot is finishing a step; try again when `afterboot status` shows that it has")

// AwaitsMigration reports whether the state still has an earlier format.
func (s *Store) AwaitsMigration() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.isFormat1()
}

// isFormat1 looks at the header again, as another process may have migrated the state. The caller must hold s.mu.
func (s *Store) isFormat1() bool {
	if s.header.Format != 1 {
		return false
	}
	if h, err := s.readHeader(); err == nil {
		s.header.Format = h.Format
	}
	return s.header.Format == 1
}

func (s *Store) readFormat1() (journal.Records, error) {
	if durable.Exists(s.journalFile()) && !format1.HasQueue(s.Checkpoint()) { // only the header is from before the migration
		records, err := s.journal.Read()
		return records, s.explain(err)
	}
	state, err := format1.Read(s.Checkpoint())
	if damage, ok := errors.AsType[*format1.Damage](err); ok {
		return nil, Damaged(filepath.Join(s.Checkpoint(), damage.File), damage.Why)
	} else if err != nil {
		return nil, err
	}
	records := StepChange(state.Steps)
	for name, record := range state.Others {
		Put(records, name, record)
	}
	Put(records, queueRecord, state.Queue)
	return records, nil
}

// Migrate brings the state to the present format. The caller must have the lock, and know that no older runner is up.
// The header changes last, so that after a crash it is all done again.
func (s *Store) Migrate() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isFormat1() {
		return nil
	}
	records, err := s.readFormat1()
	if err != nil {
		return err
	}
	if err := s.rewrite(records, s.header.VM); err != nil {
		return err
	}
	_ = format1.Remove(s.Checkpoint()) // what stays is never read, and Tidy tries again
	return nil
}

// rewrite replaces all records, and then the header. The caller must hold s.mu.
func (s *Store) rewrite(records journal.Records, vm string) error {
	if err := s.write(reserve.Notable, func() error { return s.journal.Replace(records) }); err != nil {
		return err
	}
	if err := s.writeHeader(header{Format: Format, VM: vm, Key: s.header.Key}); err != nil {
		return err
	}
	s.header.Format = Format
	s.header.VM = vm
	return nil
}

// postpone puts events aside for the migration. Q is the queue that they lead to.
func (s *Store) postpone(q lifecycle.Queue, events []lifecycle.Event) error {
	for _, event := range events {
		var err error
		switch event := event.(type) {
		case lifecycle.Arrived:
			err = format1.Postpone(s.Checkpoint(), &event, q)
		case lifecycle.Disabled:
			err = format1.Postpone(s.Checkpoint(), nil, q)
		case lifecycle.Told, lifecycle.EarlyOrdered: // the next runner tells again, and `enable` does without an early start
		default:
			err = ErrOlderRunner
		}
		if err != nil {
			return err
		}
	}
	return nil
}
