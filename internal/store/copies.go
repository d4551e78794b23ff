package store

import (
	"path/filepath"
	"slices"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/reserve"
)

func (p Place) copiesDir() string { return filepath.Join(p.Checkpoint(), "settings") }

// IsCopy reports whether a path is one that KeepCopy has returned.
func (p Place) IsCopy(path string) bool { return filepath.Dir(path) == p.copiesDir() }

// ReadCopy returns what KeepCopy has stored.
func (p Place) ReadCopy(path string) ([]byte, error) {
	h, err := p.readHeader()
	if err != nil {
		return nil, err
	}
	name := filepath.Base(path)
	content, err := durable.ReadFile(path)
	if err == nil && h.Key.Sum(string(content)) != name { // in format 1 a copy was not encrypted
		content, err = h.Key.Decrypt(name, content)
	}
	if err != nil {
		why := Damaged(path, err)
		why.Advice = "Send the settings again, which repeats no finished step. " + why.Advice
		return nil, why
	}
	return content, nil
}

// KeepCopy stores a settings file under a digest of it, or returns "" for an empty one. It is encrypted, since even
// public settings may hold a SAS. The caller must keep the lock until the queue names it.
func (s *Store) KeepCopy(digest string, content []byte) (path string, err error) {
	if len(content) == 0 {
		return "", nil
	}
	path = filepath.Join(s.copiesDir(), digest)
	if _, err := s.ReadCopy(path); err == nil {
		return path, nil
	}
	return s.ReplaceCopy(digest, content)
}

// ReplaceCopy is KeepCopy for content that may differ from what is there under this digest.
func (s *Store) ReplaceCopy(digest string, content []byte) (path string, err error) {
	path = filepath.Join(s.copiesDir(), digest)
	return path, s.write(reserve.Notable, func() error {
		if err := durable.MkdirAll(s.copiesDir(), 0o700); err != nil {
			return err
		}
		return durable.WriteFile(path, s.Key().Encrypt(digest, content), 0o600)
	})
}

func (p Place) memoryCopiesDir() string { return filepath.Join(p.RunDir, "settings") }

// InMemory returns where the copy with this path is, if KeepCopyInMemory has stored it in this boot.
func (p Place) InMemory(path string) string {
	return filepath.Join(p.memoryCopiesDir(), filepath.Base(path))
}

// KeepCopyInMemory is KeepCopy for a copy that ends with the boot. No file is written at the path that it returns.
func (s *Store) KeepCopyInMemory(digest string, content []byte) (path string, err error) {
	path = filepath.Join(s.copiesDir(), digest)
	if err := durable.MkdirUnsynced(s.memoryCopiesDir(), 0o700); err != nil {
		return "", err
	}
	return path, durable.WriteFile(s.InMemory(path), s.Key().Encrypt(digest, content), 0o600)
}

// DropUnusedCopies follows a change of the queue that has been saved. The caller must still have the lock.
func (s *Store) DropUnusedCopies(q lifecycle.Queue) {
	if s.AwaitsMigration() { // the older runner may yet come to another queue than this
		return
	}
	var needed []string
	for _, record := range []*lifecycle.Record{q.Current, q.Waiting, q.Following} {
		if record != nil {
			needed = append(needed, record.Paths()...)
		}
	}
	for _, predecessor := range q.Predecessors {
		needed = append(needed, predecessor.Paths()...)
	}
	isNeeded := func(name string) bool { return slices.Contains(needed, filepath.Join(s.copiesDir(), name)) }
	_ = durable.KeepOnly(s.copiesDir(), isNeeded) // the next call tries again
	_ = durable.KeepOnly(s.memoryCopiesDir(), isNeeded)
}
