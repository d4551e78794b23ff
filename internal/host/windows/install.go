//go:build windows

package windows

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/windows/registry"

	"github.com/afterboot/afterboot/internal/buildinfo"
	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/fault"
)

const programName = "afterboot.exe"

// programDir is under Program Files, from where AppLocker's usual rules let a program run.
func (m *machine) programDir() string { return m.Path(filepath.Join(programFiles(), "Afterboot")) }

// program is Afterboot's own copy of itself. The one that the agent unpacked goes with each upgrade.
func (m *machine) program() string { return filepath.Join(m.programDir(), programName) }

func (m *machine) Install() error {
	if err := m.copyProgram(); err != nil {
		return fmt.Errorf("cannot install the runner: %w", err)
	}
	if !m.hasServices() {
		return nil
	}
	_ = m.setOnPath(true) // a convenience
	return m.installService()
}

func (m *machine) Preinstall() error {
	if durable.Exists(m.program()) {
		return nil
	}
	return m.copyProgram()
}

func (m *machine) copyProgram() error {
	path, err := os.Executable()
	if err != nil {
		return err
	}
	self, err := os.Open(path)
	if err != nil {
		return err
	}
	defer self.Close()
	if buildinfo.Same(self, m.program()) {
		m.removeOtherCopies()
		return nil
	}
	if err := durable.MkdirAll(m.programDir(), 0o755); err != nil {
		return err
	}
	defer fault.Around("install", m.program())()
	defer m.removeOtherCopies()
	copied, err := os.CreateTemp(m.programDir(), "new-*")
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, self)
	if err := errors.Join(err, copied.Sync(), copied.Close()); err != nil {
		return err
	}
	return m.putInPlace(copied.Name())
}

// putInPlace moves the program aside if it is running, since it can then be renamed but not replaced.
// After a power cut between those two moves there is no program, until the next enable or apply.
func (m *machine) putInPlace(copied string) error {
	if os.Rename(copied, m.program()) == nil {
		return durable.SyncDir(m.programDir())
	}
	aside := filepath.Join(m.programDir(), "old-"+rand.Text())
	if err := durable.Rename(m.program(), aside); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err := durable.Rename(copied, m.program())
	if err != nil {
		_ = durable.Rename(aside, m.program())
	}
	return err
}

// removeOtherCopies leaves one that is still running, or being written, to the next call.
func (m *machine) removeOtherCopies() {
	entries, _ := os.ReadDir(m.programDir())
	for _, entry := range entries {
		if entry.Name() != programName {
			_ = os.Remove(filepath.Join(m.programDir(), entry.Name()))
		}
	}
}

func (m *machine) InstalledVersion() string {
	line, err := tool(m.program(), "--version")
	if err != nil {
		return ""
	}
	return line[strings.LastIndex(line, " ")+1:]
}

func (m *machine) Uninstall() error {
	if m.hasServices() {
		if err := errors.Join(m.removeService(), m.setOnPath(false)); err != nil {
			return err
		}
	}
	return errors.Join(durable.Remove(m.dutiesFile()), m.removeProgram())
}

func (m *machine) parkedPrefix() string {
	return m.Path(filepath.Join(systemRoot(), "Temp", "afterboot-removed-"))
}

// removeProgram moves a copy that is running, such as this very one, to the system's temporary folder.
// To have the next boot delete it would count as a pending reboot.
func (m *machine) removeProgram() error {
	defer fault.Around("remove", m.program())()
	earlier, _ := filepath.Glob(m.parkedPrefix() + "*")
	for _, parked := range earlier {
		_ = os.Remove(parked) // it holds nothing private
	}
	entries, _ := os.ReadDir(m.programDir())
	for _, entry := range entries {
		path := filepath.Join(m.programDir(), entry.Name())
		if os.Remove(path) == nil {
			continue
		}
		parked := m.parkedPrefix() + rand.Text()
		if err := errors.Join(durable.MkdirAll(filepath.Dir(parked), 0o755), durable.Rename(path, parked)); err != nil {
			return err
		}
	}
	_ = os.Remove(m.programDir()) // unless someone's shell is in it
	return nil
}

// setOnPath keeps the other entries as they are written, with their variables.
func (m *machine) setOnPath(on bool) error {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, controlKey+`Session Manager\Environment`, registry.QUERY_VALUE|registry.SET_VALUE)
	if err != nil {
		return err
	}
	defer key.Close()
	path, _, err := key.GetStringValue("Path")
	if err != nil {
		return err
	}
	dirs := strings.Split(path, ";")
	isOurs := func(dir string) bool { return strings.EqualFold(dir, m.programDir()) }
	switch {
	case slices.ContainsFunc(dirs, isOurs) == on:
		return nil
	case on:
		dirs = append(dirs, m.programDir())
	default:
		dirs = slices.DeleteFunc(dirs, isOurs)
	}
	return key.SetExpandStringValue("Path", strings.Join(dirs, ";"))
}

// startedFrom is this program's file as the process found it. Its path may lead to another by now.
var startedFrom = func() fs.FileInfo {
	path, _ := os.Executable()
	info, _ := os.Stat(path)
	return info
}()

// Replaced goes by the time of writing, which each copy has of its own.
func (m *machine) Replaced() bool {
	installed, err := os.Stat(m.program())
	return err == nil && startedFrom != nil && !installed.ModTime().Equal(startedFrom.ModTime())
}

func (*machine) CanRunPrograms() error { return nil }
