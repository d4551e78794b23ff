//go:build windows

package windows

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/acl"
	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
)

// home has all of Afterboot's own files, but for the program.
func (m *machine) home() string { return m.Path(filepath.Join(programData(), "Afterboot")) }

func (m *machine) StateDir() string { return filepath.Join(m.home(), "state") }

func (m *machine) LogDir() string { return filepath.Join(m.home(), "logs") }

func (m *machine) runDirs() string { return filepath.Join(m.home(), "run") }

// RunDir is named after the boot, since every folder is on a disk here. Without the boot's id no command gets far.
func (m *machine) RunDir() string {
	boot, _ := m.BootID()
	return filepath.Join(m.runDirs(), boot)
}

func (m *machine) removeEarlierBoots() {
	if boot, err := m.BootID(); err == nil {
		_ = durable.KeepOnly(m.runDirs(), func(name string) bool { return name == boot }) // the next start tries again
	}
}

// EnterHome must come before any use of the machine's folders. Any user may make a folder in ProgramData, and
// could so give SYSTEM steps to run. It makes the home private, or fails if another has got there first.
// Until leave is called nobody can move or delete the home. Leave deletes it if it is empty.
func EnterHome(env host.Env) (leave func(), err error) {
	m := newMachine(env)
	if m.root != "" {
		return func() {}, nil
	}
	if !IsAdministrator() {
		return nil, &fs.PathError{Op: "open", Path: m.home(), Err: fs.ErrPermission}
	}
	home, err := m.openHome()
	for errors.Is(err, errHomeGone) {
		home, err = m.openHome()
	}
	if err != nil {
		return nil, err
	}
	leave = func() {
		home.Close()
		if !durable.Exists(m.StateDir()) {
			_ = os.Remove(m.runDirs()) // each of these fails for a folder that is in use
			_ = os.Remove(m.home())
		}
	}
	if err := m.secureHome(); err != nil {
		home.Close()
		return nil, err
	}
	return leave, nil
}

// IsAdministrator reports whether this process has an administrator's rights, as SYSTEM has.
func IsAdministrator() bool {
	administrators, err := windows.CreateWellKnownSid(windows.WinBuiltinAdministratorsSid)
	if err != nil {
		return false
	}
	isMember, err := windows.Token(0).IsMember(administrators)
	return isMember && err == nil
}

// errHomeGone means that another command has just left the home empty.
var errHomeGone = errors.New("the folder has been deleted")

func (m *machine) openHome() (*os.File, error) {
	if err := acl.MkdirPrivate(m.home()); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	home, err := os.Open(m.home())
	if _, absent := os.Lstat(m.home()); err != nil && absent != nil {
		return nil, errHomeGone
	}
	return home, err
}

// secureHome also takes over a folder that an administrator has made by hand, unless another user has put anything there.
func (m *machine) secureHome() error {
	if err := checkOwnFolder(m.home()); err != nil {
		return err
	}
	if err := acl.MakePrivate(m.home()); err != nil {
		return err
	}
	entries, err := os.ReadDir(m.home())
	for _, entry := range entries {
		path := filepath.Join(m.home(), entry.Name())
		if foreign := acl.CheckOwner(path); errors.Is(foreign, acl.ErrForeignOwner) {
			return distrust(path, foreign)
		}
	}
	return err
}

func checkOwnFolder(dir string) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeDir {
		return distrust(dir, errors.New("it is not a plain folder"))
	}
	if err := acl.CheckOwner(dir); err != nil {
		return distrust(dir, err)
	}
	return nil
}

func distrust(path string, why error) error {
	return fmt.Errorf("cannot trust %s: %w. Find out who made it, delete it, and try again", path, why)
}
