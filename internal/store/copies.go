package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/reserve"
)

func (p Place) copiesDir() string { return filepath.Join(p.Checkpoint(), "settings") }

// CheckCopy fails if a path is one that KeepCopy has returned, and the file is no longer as it was then.
func (p Place) CheckCopy(path string) error {
	if filepath.Dir(path) != p.copiesDir() {
		return nil
	}
	h, err := p.readHeader()
	if err != nil {
		return err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return Damaged(path, err)
	}
	if h.Key.Sum(string(content)) != filepath.Base(path) {
		return Damaged(path, errors.New("its content has changed"))
	}
	return nil
}

// KeepCopy stores a settings file under a name of its own, or returns "" for an empty one.
// The caller must keep the lock until the queue names it.
func (s *Store) KeepCopy(content []byte) (path string, err error) {
	if len(content) == 0 {
		return "", nil
	}
	path = filepath.Join(s.copiesDir(), s.Key().Sum(string(content)))
	if kept, err := os.ReadFile(path); err == nil && bytes.Equal(kept, content) {
		return path, nil
	}
	return path, s.write(reserve.Notable, func() error {
		if err := durable.MkdirAll(s.copiesDir(), 0o700); err != nil {
			return err
		}
		return durable.WriteFile(path, content, 0o600)
	})
}

// DropUnusedCopies follows a change of the queue that has been saved. The caller must still have the lock.
func (s *Store) DropUnusedCopies(q lifecycle.Queue) {
	if s.AwaitsMigration() { // the older runner may yet come to another queue than this
		return
	}
	var needed []string
	for _, record := range []*lifecycle.Record{q.Current, q.Waiting} {
		if record != nil {
			needed = append(needed, record.Paths()...)
		}
	}
	entries, _ := os.ReadDir(s.copiesDir())
	for _, entry := range entries {
		if path := filepath.Join(s.copiesDir(), entry.Name()); !slices.Contains(needed, path) {
			_ = os.Remove(path) // the next call tries again
		}
	}
}
