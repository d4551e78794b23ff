//go:build windows

package windows

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/acl"
	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/host"
)

func temporaryName(name string) string { return host.TemporaryName(strings.ToLower(name)) }

// clearTemporary frees the temporary name of an entry of this folder.
func (e *entry) clearTemporary(name string) error {
	found, err := e.open(temporaryName(name), opening{access: windows.DELETE, options: windows.FILE_DELETE_ON_CLOSE})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot remove a temporary file: %w", err)
	}
	return found.Close()
}

func (m *machine) RemoveLeftover(path string) error {
	dir, err := m.openParent(path, false)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.clearTemporary(filepath.Base(path))
}

// makeFolder makes one in this folder, from which it inherits its access list.
func (e *entry) makeFolder(name string) (*entry, error) {
	defer fault.Around("mkdir", filepath.Join(e.Name(), name))()
	made, err := e.open(name, opening{create: true, options: windows.FILE_DIRECTORY_FILE | windows.FILE_WRITE_THROUGH})
	if errors.Is(err, fs.ErrExist) { // another program has made it meanwhile
		return e.open(name, opening{})
	}
	return made, err
}

// stagedFile is in its folder, under its temporary name.
type stagedFile struct {
	dir         *entry
	name        string
	isCommitted bool
}

func (m *machine) Stage(path string, content io.Reader, access host.Access) (host.StagedFile, error) {
	defer fault.Around("stage", path)()
	dir, err := m.openParent(path, true)
	if err != nil {
		return nil, err
	}
	s := &stagedFile{dir: dir, name: filepath.Base(path)}
	if err := s.fill(content, access); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// fill gives the file its access list as it is made: a handle that was opened before a change would keep its rights.
func (s *stagedFile) fill(content io.Reader, access host.Access) error {
	security, err := s.securityFor(access)
	if err != nil {
		return err
	}
	if err := s.dir.clearTemporary(s.name); err != nil {
		return err
	}
	file, err := s.dir.open(temporaryName(s.name), opening{
		create: true, access: windows.FILE_GENERIC_WRITE, options: windows.FILE_NON_DIRECTORY_FILE, security: security,
	})
	if err != nil {
		return err
	}
	defer file.Close()
	if amiss := file.compareAccess(access); amiss != nil {
		return failure.New(failure.WriteFailed, "Put it on a local disk with NTFS or ReFS.", "on this file system it %s", amiss[0])
	}
	if _, err := io.Copy(file.File, content); err != nil {
		return err
	}
	return file.Sync()
}

// securityFor returns the private access list, or that of the file which is to be replaced, or nil to inherit.
// A list that another user has chosen, as the file's owner, is not kept.
func (s *stagedFile) securityFor(access host.Access) (*windows.SECURITY_DESCRIPTOR, error) {
	if access.IsPrivate() {
		return windows.SecurityDescriptorFromString(acl.Private)
	}
	old, _, err := s.dir.openTarget(s.name, 0)
	if old == nil {
		return nil, err
	}
	defer old.Close()
	if old.security == nil || old.hasForeignOwner() {
		return nil, nil
	}
	return windows.GetSecurityInfo(old.handle(), windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
}

// Commit does what MoveFileEx does with write-through, but by handles, so that no link can be slipped into the path.
func (s *stagedFile) Commit() error {
	file, err := s.dir.open(temporaryName(s.name), opening{access: windows.DELETE, options: windows.FILE_WRITE_THROUGH})
	if err != nil {
		return explainInUse(err)
	}
	defer file.Close()
	defer fault.Around("replace", filepath.Join(s.dir.Name(), s.name))()
	err = durable.WhileInUse(func() error { return file.renameTo(s.dir, s.name) })
	s.isCommitted = err == nil
	return explainInUse(err)
}

func (s *stagedFile) Close() {
	if !s.isCommitted {
		_ = s.dir.clearTemporary(s.name) // the next try does it again
	}
	s.dir.Close()
}

// renameTo replaces what has a name in a folder. From Windows Server 2019 on, that may be
// read-only, or open in a program that allows its deletion.
func (e *entry) renameTo(dir *entry, name string) error {
	const fileRenameInformationEx = 65
	rename := struct {
		flags  uint32
		dir    windows.Handle
		length uint32
		name   [windows.MAX_PATH]uint16
	}{dir: dir.handle()}
	wide, err := windows.UTF16FromString(name)
	if err != nil || len(wide) > len(rename.name) {
		return windows.ERROR_INVALID_NAME
	}
	rename.length = 2 * uint32(copy(rename.name[:], wide)-1)
	set := func(class, flags uint32) error {
		rename.flags = flags
		return windows.NtSetInformationFile(e.handle(), new(windows.IO_STATUS_BLOCK), (*byte)(unsafe.Pointer(&rename)), uint32(unsafe.Sizeof(rename)), class)
	}
	const replace = windows.FILE_RENAME_REPLACE_IF_EXISTS
	if set(fileRenameInformationEx, replace|windows.FILE_RENAME_POSIX_SEMANTICS|windows.FILE_RENAME_IGNORE_READONLY_ATTRIBUTE) == nil {
		return nil
	}
	return asErrno(set(windows.FileRenameInformation, replace))
}

func explainInUse(err error) error {
	if !errors.Is(err, windows.ERROR_SHARING_VIOLATION) && !errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		return err
	}
	return failure.New(failure.WriteFailed, "Stop the program that uses it in an earlier step, or check its access list.",
		"another program keeps it open, or its access list forbids this")
}
