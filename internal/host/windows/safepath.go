//go:build windows

package windows

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/acl"
	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
)

// This file finds a folder one name at a time, so that no other user can lead Afterboot to another.

// maxLinks is Windows' own limit for one path.
const maxLinks = 63

const (
	shareAll = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	// toLook is the access that describing an entry takes. No other program's use of a file stands in its way.
	toLook = windows.FILE_READ_ATTRIBUTES | windows.READ_CONTROL | windows.SYNCHRONIZE
)

// entry is an open file, folder or link. What is done to it or in it stays there, whatever is renamed meanwhile.
type entry struct {
	*os.File
	isFolder, isLink bool
	names            uint32 // how many hard links it has
	size             int64
	// security is nil on a file system that keeps no access lists.
	security *windows.SECURITY_DESCRIPTOR
	// isSettled says that only an administrator can have put it at its path.
	isSettled bool
}

func (e *entry) handle() windows.Handle { return windows.Handle(e.Fd()) }

// othersMay reports whether anyone but administrators has one of these rights.
func (e *entry) othersMay(rights acl.Rights) bool {
	return e.security == nil || acl.OfOthers(e.security)&rights != 0
}

func (e *entry) hasForeignOwner() bool { return e.security != nil && acl.HasForeignOwner(e.security) }

// isAdministratorsAlone reports whether only they can have put it at its path, or have changed what it holds.
func (e *entry) isAdministratorsAlone() bool { return e.isSettled && !e.othersMay(acl.Write) }

// pins reports whether only an administrator can have put an entry where it is in this folder.
// Others may add to the folder, as they may to a drive's root: what they add is theirs, or else theirs to move.
func (e *entry) pins(inner *entry) bool {
	return e.isSettled && !e.othersMay(acl.MoveContent) && !inner.othersMay(acl.Move)
}

// newEntry takes over a handle.
func newEntry(handle windows.Handle, path string) (*entry, error) {
	e := &entry{File: os.NewFile(uintptr(handle), path)}
	if err := e.describe(); err != nil {
		e.Close()
		return nil, &fs.PathError{Op: "look at", Path: path, Err: err}
	}
	return e, nil
}

func (e *entry) describe() error {
	var info windows.ByHandleFileInformation
	if err := windows.GetFileInformationByHandle(e.handle(), &info); err != nil {
		return err
	}
	e.isFolder = info.FileAttributes&windows.FILE_ATTRIBUTE_DIRECTORY != 0
	e.names, e.size = info.NumberOfLinks, int64(info.FileSizeHigh)<<32|int64(info.FileSizeLow)
	if info.FileAttributes&windows.FILE_ATTRIBUTE_REPARSE_POINT != 0 {
		const standsForAnotherName = 0x20000000 // unlike the tag of a compressed or deduplicated file
		var reparse struct{ attributes, tag uint32 }
		err := windows.GetFileInformationByHandleEx(e.handle(), windows.FileAttributeTagInfo, (*byte)(unsafe.Pointer(&reparse)), uint32(unsafe.Sizeof(reparse)))
		e.isLink = err != nil || reparse.tag&standsForAnotherName != 0
	}
	var features uint32
	err := windows.GetVolumeInformationByHandle(e.handle(), nil, 0, nil, nil, &features, nil, 0)
	if err == nil && features&windows.FILE_PERSISTENT_ACLS == 0 {
		return nil
	}
	e.security, err = windows.GetSecurityInfo(e.handle(), windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION|windows.DACL_SECURITY_INFORMATION)
	return err
}

// opening is how an entry is opened or made, beyond what looking at it takes.
type opening struct {
	access, options uint32
	create          bool
	// security is for what is created. Without it, that inherits from its folder.
	security *windows.SECURITY_DESCRIPTOR
}

// open opens an entry of this folder, and never what that leads to.
func (e *entry) open(name string, how opening) (*entry, error) {
	path := filepath.Join(e.Name(), name)
	objectName, err := windows.NewNTUnicodeString(name)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	object := windows.OBJECT_ATTRIBUTES{
		RootDirectory: e.handle(), ObjectName: objectName, SecurityDescriptor: how.security,
		Attributes: windows.OBJ_CASE_INSENSITIVE | windows.OBJ_DONT_REPARSE,
	}
	object.Length = uint32(unsafe.Sizeof(object))
	var disposition uint32 = windows.FILE_OPEN
	if how.create {
		disposition = windows.FILE_CREATE
	}
	options := how.options | windows.FILE_OPEN_REPARSE_POINT | windows.FILE_OPEN_FOR_BACKUP_INTENT | windows.FILE_SYNCHRONOUS_IO_NONALERT
	var handle windows.Handle
	err = durable.WhileInUse(func() error {
		return asErrno(windows.NtCreateFile(&handle, how.access|toLook, &object, new(windows.IO_STATUS_BLOCK), nil,
			windows.FILE_ATTRIBUTE_NORMAL, shareAll, disposition, options, 0, 0))
	})
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	inner, err := newEntry(handle, path)
	if err != nil {
		return nil, err
	}
	inner.isSettled = e.pins(inner)
	return inner, nil
}

// asErrno turns a status of the kernel into the error that the rest of Windows gives for it.
func asErrno(err error) error {
	if status, ok := errors.AsType[windows.NTStatus](err); ok {
		return status.Errno()
	}
	return err
}

// openTop opens the folder that a path starts from: the root if the path is within that, or else its drive.
func openTop(root, path string) (top *entry, below string, err error) {
	if root == "" || !within(root, path) {
		root = filepath.VolumeName(path) + `\`
	}
	below, relErr := filepath.Rel(root, path)
	name, nameErr := windows.UTF16PtrFromString(root)
	if err := errors.Join(relErr, nameErr); err != nil {
		return nil, "", err
	}
	handle, err := windows.CreateFile(name, toLook, shareAll, nil, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS, 0)
	if err != nil {
		return nil, "", &fs.PathError{Op: "open", Path: root, Err: err}
	}
	if top, err = newEntry(handle, root); err == nil {
		top.isSettled = true
	}
	return top, below, err
}

// walker opens folders below a root, which may be "".
type walker struct {
	root string
	// makes says that missing folders are made. Otherwise the error for one is fs.ErrNotExist.
	makes bool
}

// openFolder takes a real path. It follows a link only if administrators alone can have made it.
func (w walker) openFolder(path string) (*entry, error) {
	for range maxLinks {
		found, rest, err := w.untilLink(path)
		if err != nil || !found.isLink {
			return found, err
		}
		target, err := readLink(found)
		found.Close()
		if err != nil {
			return nil, err
		}
		path = filepath.Join(target, rest)
	}
	return nil, windows.ERROR_CANT_RESOLVE_FILENAME
}

// untilLink opens a folder, or else the first link on the way to it. Rest is what comes after that in the path.
func (w walker) untilLink(path string) (here *entry, rest string, err error) {
	here, rest, err = openTop(w.root, path)
	for err == nil && rest != "" && rest != "." && !here.isLink {
		var name string
		name, rest, _ = strings.Cut(rest, `\`)
		parent := here
		here, err = w.enter(parent, name)
		parent.Close()
	}
	return here, rest, err
}

// enter opens a folder or a link.
func (w walker) enter(parent *entry, name string) (*entry, error) {
	inner, err := parent.open(name, opening{})
	if w.makes && errors.Is(err, fs.ErrNotExist) {
		inner, err = parent.makeFolder(name)
	}
	if err == nil && !inner.isFolder && !inner.isLink {
		inner.Close()
		return nil, failure.New(failure.WriteFailed, "Correct the path, or remove what is in its way.", "%s is not a folder", inner.Name())
	}
	return inner, err
}

// readLink returns the whole path that a symbolic link, a junction or a disk's mount point leads to.
func readLink(link *entry) (string, error) {
	if !link.isAdministratorsAlone() {
		return "", failure.New(failure.WriteFailed,
			"If you trust the link, name the place that it leads to, or let only administrators change it (`icacls /L`). Otherwise remove it.",
			"%s is a link that a user who is no administrator could have planted", link.Name())
	}
	target, err := os.Readlink(link.Name())
	switch {
	case err != nil || filepath.IsAbs(target):
		return target, err
	case strings.HasPrefix(target, `\`):
		return filepath.VolumeName(link.Name()) + target, nil
	}
	return filepath.Join(filepath.Dir(link.Name()), target), nil
}

// openParent opens the folder that holds the file of a write step.
func (m *machine) openParent(file string, makes bool) (*entry, error) {
	rooted := machine{root: cmp.Or(m.env.Get(host.WriteRootVariable), m.root)}
	return walker{root: rooted.root, makes: makes}.openFolder(filepath.Dir(rooted.Path(file)))
}

// openTrusted opens a file of the machine for reading, if only administrators can have made it what it is.
func (m *machine) openTrusted(path string) (*entry, error) {
	path, err := filepath.Abs(m.Path(path))
	if err != nil {
		return nil, err
	}
	dir, err := walker{root: m.root}.openFolder(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	file, err := dir.open(filepath.Base(path), opening{access: windows.FILE_READ_DATA})
	switch {
	case err != nil:
		return nil, err
	case file.isLink:
		err = errors.New("it is a link")
	case !file.isAdministratorsAlone():
		err = errors.New("a user who is no administrator could have planted or changed it")
	default:
		return file, nil
	}
	file.Close()
	return nil, err
}
