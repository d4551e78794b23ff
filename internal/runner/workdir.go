package runner

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const ownWorkDir = "afterboot-work"

func workDir(m Machine) string { return filepath.Join(m.StateDir(), "work") }

// workDir returns the parent of the steps' folders. Under the settings' workDir that is a folder
// of Afterboot's own, since a step could have the name of something else there.
func (j job) workDir() string {
	if j.settings.WorkDir == "" {
		return workDir(j.machine)
	}
	return filepath.Join(j.machine.Path(j.settings.WorkDir), ownWorkDir)
}

// workDirsNote lists, one on a line, the other parents that steps' folders have had.
func workDirsNote(m Machine) string { return filepath.Join(m.StateDir(), "work-dirs") }

func otherWorkDirs(m Machine) []string {
	note, _ := os.ReadFile(workDirsNote(m)) // most machines have none
	return slices.DeleteFunc(strings.Split(string(note), "\n"), func(dir string) bool { return filepath.Base(dir) != ownWorkDir })
}

// noteWorkDir is for emptyWorkDirs. If the note is lost, those folders stay.
func (j job) noteWorkDir() {
	if known := otherWorkDirs(j.machine); j.settings.WorkDir != "" && !slices.Contains(known, j.workDir()) {
		_ = os.WriteFile(workDirsNote(j.machine), []byte(strings.Join(append(known, j.workDir()), "\n")), 0o600)
	}
}

// emptyWorkDirs removes the steps' folders with all that is in them, for a fresh start. It spares those on
// another disk than the state's, which may have been attached to this VM for the very data in them.
func emptyWorkDirs(m Machine) error {
	err := m.RemoveTree(workDir(m))
	for _, dir := range otherWorkDirs(m) {
		if m.SameDisk(dir, m.StateDir()) {
			err = errors.Join(err, m.RemoveTree(dir))
		}
	}
	return err
}
