//go:build windows

package windows

import (
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/acl"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
)

// LookupOwner has only one answer, since no file on Windows is given to another account.
func (*machine) LookupOwner(user, group string) (host.Owner, error) {
	if user != "" || group != "" {
		return host.Owner{}, errors.New("a file's owner and group cannot be set on Windows")
	}
	return host.Owner{}, nil
}

func (m *machine) Inspect(path string) (host.Target, error) {
	dir, err := m.openParent(path, false)
	if errors.Is(err, fs.ErrNotExist) {
		return host.Target{Type: host.Missing}, nil
	} else if err != nil {
		return host.Target{}, err
	}
	defer dir.Close()
	name := filepath.Base(path)
	file, kind, err := dir.openTarget(name, windows.FILE_READ_DATA)
	target := host.Target{Type: kind, HasLeftover: dir.hasLeftover(name)}
	if file != nil {
		target.Content, target.Size, target.CompareAccess = file, file.size, file.compareAccess
	}
	return target, err
}

// openTarget says what is under a name in this folder, and returns it only if it is a plain file.
func (e *entry) openTarget(name string, access uint32) (_ *entry, kind host.TargetType, err error) {
	found, err := e.open(name, opening{access: access})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, host.Missing, nil
	case err != nil:
		return nil, kind, explainInUse(err)
	case found.isFolder && found.isLink:
		err = failure.New(failure.WriteFailed, "Correct the path, or remove what is there.", "it is a link to a folder")
	case found.isFolder:
		err = failure.New(failure.WriteFailed, "Correct the path, or remove what is there.", "it is a folder")
	case found.isLink:
		kind = host.SymbolicLink
	case found.names > 1 && !e.isAdministratorsAlone():
		kind = host.HardLink
	default:
		return found, host.PlainFile, nil
	}
	found.Close()
	return nil, kind, err
}

// compareAccess takes any access list for a file that is not to be private. An owner can change that list, so it must be an administrator.
func (e *entry) compareAccess(want host.Access) []string {
	switch {
	case e.hasForeignOwner():
		return []string{"has an owner other than the administrators"}
	case want.IsPrivate() && e.othersMay(acl.Read|acl.Write):
		return []string{"is open to others than administrators"}
	}
	return nil
}

// hasLeftover overlooks what another user has put there, or they could set the step running.
func (e *entry) hasLeftover(name string) bool {
	found, err := e.open(temporaryName(name), opening{})
	if err != nil {
		return false
	}
	defer found.Close()
	return !found.isFolder && !found.isLink && !found.hasForeignOwner()
}
