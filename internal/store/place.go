package store

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/listname"
)

// Place is where one list of steps has its state.
type Place struct {
	Home Home
	Name listname.Name
	// StateDir outlasts reboots, and RunDir ends with the boot. LogDir takes the runner's log if no guest agent names a folder for it.
	StateDir, RunDir, LogDir string
}

// Exists reports whether the list has state, be that damaged or another VM's.
func (p Place) Exists() bool { return durable.Exists(p.Checkpoint()) }

// Others returns the places of the machine's other lists.
func (p Place) Others() []Place {
	return slices.DeleteFunc(p.Home.Lists(), func(other Place) bool { return other.Name == p.Name })
}

// Checkpoint is the folder of the records.
func (p Place) Checkpoint() string { return filepath.Join(p.StateDir, "checkpoint") }

// Cache is the folder of downloads.
func (p Place) Cache() string { return filepath.Join(p.StateDir, "cache") }

// Images is the folder in which pull steps note what their names stand for.
func (p Place) Images() string { return filepath.Join(p.StateDir, "images") }

// Work is the parent of the steps' folders, unless the settings name another.
func (p Place) Work() string { return filepath.Join(p.StateDir, "work") }

// Progress is the file in which the runner says what it is doing right now.
func (p Place) Progress() string { return filepath.Join(p.RunDir, "progress.json") }

// OwnEntries returns the paths in the list's StateDir or LogDir. It leaves out the other lists, and what all share.
func (p Place) OwnEntries(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir) // it need not be there
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.Name() != listsDir && !slices.Contains(p.Home.SharedEntries(), path) {
			paths = append(paths, path)
		}
	}
	return paths
}
