package store

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/listname"
)

// listsDir has a folder for each named list.
const listsDir = "lists"

// Home is where all of a machine's lists are, and what they share.
type Home struct {
	// StateDir outlasts reboots, and RunDir ends with the boot.
	StateDir, RunDir, LogDir string
}

// HomeOn returns the documented paths.
func HomeOn(m host.Places) Home {
	return Home{StateDir: m.StateDir(), RunDir: m.RunDir(), LogDir: m.LogDir()}
}

// Place returns that of a list, which need not exist. The default list has its state and its log at the top of the home.
func (h Home) Place(name listname.Name) Place {
	below := func(dir string) string { return filepath.Join(dir, listsDir, string(name)) }
	if name == listname.Default {
		return Place{Home: h, Name: name, StateDir: h.StateDir, RunDir: below(h.RunDir), LogDir: h.LogDir}
	}
	return Place{Home: h, Name: name, StateDir: below(h.StateDir), RunDir: below(h.RunDir), LogDir: below(h.LogDir)}
}

// Lists returns the places that hold state: the default list's first, and then by name.
func (h Home) Lists() []Place {
	places := []Place{h.Place(listname.Default)}
	for _, name := range namesIn(filepath.Join(h.StateDir, listsDir)) {
		if name != listname.Default {
			places = append(places, h.Place(name))
		}
	}
	return slices.DeleteFunc(places, func(p Place) bool { return !p.Exists() })
}

// namesIn returns the entries of a folder that are named as lists are.
func namesIn(dir string) (names []listname.Name) {
	entries, _ := os.ReadDir(dir) // most machines have no such folder
	for _, entry := range entries {
		if name, _ := listname.Parse(entry.Name()); string(name) == entry.Name() {
			names = append(names, name)
		}
	}
	return names
}

// Login is the folder of the running step's registry login.
func (h Home) Login() string { return filepath.Join(h.RunDir, "registry-login") }

// UpgradeMarker is left by the guest agent's `update` for its `uninstall`. Other versions read it, so its path never changes.
func (h Home) UpgradeMarker() string { return filepath.Join(h.StateDir, "updating") }

// SharedEntries returns what StateDir has for all lists together.
func (h Home) SharedEntries() []string {
	return []string{filepath.Join(h.StateDir, "bin"), h.UpgradeMarker()}
}

// RemoveEmptyFolders follows a removal.
func (h Home) RemoveEmptyFolders() {
	for _, top := range []string{h.StateDir, h.LogDir} {
		lists := filepath.Join(top, listsDir)
		for _, name := range namesIn(lists) {
			_ = os.Remove(filepath.Join(lists, string(name))) // each of these fails for a folder that is in use
		}
		_ = os.Remove(lists)
		_ = os.Remove(top)
	}
}

// EndLeftovers does away with what a command has if its runner died.
func (h Home) EndLeftovers(m host.Machine) {
	m.EndLeftovers()
	_ = m.RemoveTree(h.Login()) // it is in memory, and gone with this boot at the latest
}

func (h Home) callsDir() string { return filepath.Join(h.RunDir, "calls") }

// Call has a runner that is at work on other lists look at this one, to take it up or to leave it to its removal. The caller must have the lock.
func (p Place) Call() error {
	if err := durable.MkdirUnsynced(p.Home.callsDir(), 0o700); err != nil {
		return err
	}
	return durable.Overwrite(filepath.Join(p.Home.callsDir(), string(p.Name)), nil)
}

// HasCalls reports whether TakeCalls has anything to return. It needs no lock.
func (h Home) HasCalls() bool { return durable.Exists(h.callsDir()) }

// TakeCalls returns the lists that have been called for since it last did. The caller must have the lock.
func (h Home) TakeCalls() ([]listname.Name, error) {
	return namesIn(h.callsDir()), durable.RemoveAll(h.callsDir())
}
