package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/output"
)

// This file deals with the state as a whole: whose it is, and how it is dropped.

// Claim is Open for those who may change the state. It drops the state of an image, and
// returns ErrNone. Of a backup it inherits the steps' records. The caller must have the lock.
func Claim(m host.Machine, p Place) (*Store, error) {
	vm, err := m.VMID()
	if err != nil {
		return nil, err
	}
	s, err := claim(m, p, vm)
	if err != nil {
		return nil, err
	}
	for _, other := range p.Others() { // first, since the note marks the machine as no image
		_, _ = claim(m, other, vm) // a fault is that list's own to report
	}
	m.NoteInstallation(p.installationNote())
	return s, nil
}

func claim(m host.Machine, p Place, vm string) (*Store, error) {
	s, err := Open(p, vm)
	if errors.Is(err, ErrNone) {
		return takeOverDisk(m, p, vm)
	}
	return s, err
}

// installationNote is the file by which the host tells a backup from an image.
func (p Place) installationNote() string { return filepath.Join(p.Checkpoint(), "installation") }

func takeOverDisk(m host.Machine, p Place, vm string) (*Store, error) {
	info, err := os.Stat(p.headerFile())
	found := err == nil
	if found && !m.MadeFromImage(p.installationNote(), info.ModTime()) {
		return inherit(p, vm)
	}
	if _, err := Drop(m, p); err != nil {
		return nil, err
	}
	if found {
		_ = EmptyWorkDirs(m, p) // a folder that cannot go is only left over
	}
	return nil, ErrNone
}

// heirRecord names the VM that the records have been handed to. It makes a second hand-over to that VM change nothing.
const heirRecord = "heir"

// inherit gives another VM's state to this one, with nothing in it but the steps' records and the serials of signed lists.
func inherit(p Place, vm string) (*Store, error) {
	h, err := p.readHeader()
	if err != nil {
		return nil, err
	}
	s, err := open(p, h)
	if err != nil {
		return nil, err
	}
	if err := s.Migrate(); err != nil {
		return nil, err
	}
	if heir, err := Load[string](s, heirRecord); err != nil {
		return nil, err
	} else if heir == vm {
		return s, p.writeHeader(header{Format: Format, VM: vm, Key: h.Key})
	}

	q, err := s.Queue()
	if err != nil {
		return nil, err
	}
	world, err := s.World(0, "")
	if err != nil {
		return nil, err
	}
	serials, err := loadAll[int64](s, serialPrefix)
	if err != nil {
		return nil, err
	}
	records := Change{}
	for series, serial := range serials {
		Put(records, serialPrefix+series, serial)
	}
	Put(records, heirRecord, vm)
	Put(records, queueRecord, lifecycle.Queue{LastID: q.LastID})
	for name, record := range world.Inherited {
		Put(records, inheritedPrefix+name, record)
	}
	for name, record := range world.Records {
		Put(records, inheritedPrefix+name, record)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s, s.rewrite(records, vm)
}

// Drop forgets all that has run, but leaves the steps' folders. What else cannot be removed is only left over.
func Drop(m host.Files, p Place) (leftOver, err error) {
	if err := removeInOneMove(p.Checkpoint()); err != nil {
		return nil, err
	}
	_ = durable.Unlink(p.Progress()) // the next runner does the same
	return errors.Join(durable.RemoveAll(p.memoryCopiesDir()), m.RemoveTree(p.Cache()), m.RemoveTree(p.Images()), m.RemoveTree(output.Dir(p.StateDir))), nil
}

// removeInOneMove leaves no part behind, after a crash, that would look like damage.
func removeInOneMove(dir string) error {
	aside := dir + ".removed"
	if err := durable.RemoveAll(aside); err != nil {
		return err
	}
	if err := durable.Rename(dir, aside); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	fault.At("after", "move", dir)
	return errors.Join(durable.SyncDir(filepath.Dir(dir)), durable.RemoveAll(aside))
}

// ownWorkDir is the list's folder under a workDir, where a step could have the name of something else.
func (p Place) ownWorkDir() string {
	if p.Name == listname.Default {
		return "afterboot-work"
	}
	return "afterboot-work." + string(p.Name)
}

// WorkUnder returns the parent of the steps' folders for a workDir of the settings.
func (p Place) WorkUnder(workDir string) string { return filepath.Join(workDir, p.ownWorkDir()) }

// workDirsNote lists the other parents that steps' folders have had. It is no record, since `afterboot clean` works on damaged state too.
func (p Place) workDirsNote() string { return filepath.Join(p.StateDir, "work-dirs") }

func (p Place) otherWorkDirs() []string {
	note, _ := durable.ReadFile(p.workDirsNote()) // most machines have none
	return slices.DeleteFunc(strings.Split(string(note), "\n"), func(dir string) bool { return filepath.Base(dir) != p.ownWorkDir() })
}

// NoteWorkDir is for EmptyWorkDirs. If the note is lost, those folders stay.
func (p Place) NoteWorkDir(dir string) {
	if known := p.otherWorkDirs(); dir != p.Work() && !slices.Contains(known, dir) {
		_ = durable.Overwrite(p.workDirsNote(), []byte(strings.Join(append(known, dir), "\n")))
	}
}

// EmptyWorkDirs removes the steps' folders with all that is in them, for a fresh start. It spares those on
// another disk than the state's, which may have been attached to this VM for the very data in them.
func EmptyWorkDirs(m host.Machine, p Place) error {
	err := m.RemoveTree(p.Work())
	for _, dir := range p.otherWorkDirs() {
		if m.SameDisk(dir, p.StateDir) {
			err = errors.Join(err, m.RemoveTree(dir))
		}
	}
	return err
}
