package checkpoint

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
)

// A VM that is made from a backup finds another VM's checkpoint. It inherits the steps' records: they
// count for nothing until they are adopted, but they tell what must not be run again unasked.

// InstallationNote names a file in the checkpoint's folder, by which the host tells a backup from an image.
const InstallationNote = "installation"

// Began returns when a checkpoint was created or last changed hands, or false if there is none.
func Began(dir string) (time.Time, bool) {
	info, err := os.Stat((&Store{dir: dir}).path(headerName))
	if err != nil {
		return time.Time{}, false
	}
	return info.ModTime(), true
}

// Inherit gives another VM's checkpoint to this one, with nothing in it but the steps' records.
// The header changes last, so that after a crash it is all done again.
func Inherit(dir, vm string) (*Store, error) {
	s, err := readHeader(dir)
	if err != nil {
		return nil, err
	}
	if err := s.checkHeader(); err != nil {
		return nil, err
	}
	steps, err := s.allSteps()
	if err != nil {
		return nil, err
	}
	last := 0
	for _, step := range steps {
		last = max(last, step.Request, step.Forced)
	}
	if err := s.removeAllBut(filepath.Base(s.path(headerName)), stepsDir, InstallationNote); err != nil {
		return nil, err
	}
	if err := s.SaveRun(Run{Request: last}); err != nil { // this VM's requests are numbered from there
		return nil, err
	}
	s.header.VM = vm
	s.header.Inherited = last
	return s, Save(s, headerName, s.header)
}

func (s *Store) removeAllBut(names ...string) error {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if slices.Contains(names, entry.Name()) {
			continue
		}
		if err := os.RemoveAll(filepath.Join(s.dir, entry.Name())); err != nil {
			return err
		}
	}
	return durable.SyncDir(s.dir)
}

// StepsAndInherited returns this VM's own records of steps, and those that it has inherited.
func (s *Store) StepsAndInherited() (own, inherited map[string]Step, err error) {
	h, err := Load[header](s, headerName) // afresh, since another process adopts
	if err != nil {
		return nil, nil, err
	}
	if own, err = s.allSteps(); err != nil {
		return nil, nil, err
	}
	inherited = map[string]Step{}
	for name, step := range own {
		if step.Request > 0 && step.Request <= h.Inherited {
			inherited[name] = step
			delete(own, name)
		}
	}
	return own, inherited, nil
}

// Adopt makes the inherited records this VM's own.
func (s *Store) Adopt() error {
	s.header.Inherited = 0
	return Save(s, headerName, s.header)
}
