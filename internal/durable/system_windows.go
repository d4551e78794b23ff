package durable

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/acl"
)

// isInUse reports whether an error may pass once another process closes a file.
// Windows denies access to a file that is open and to be replaced, or whose deletion has begun.
func isInUse(err error) bool {
	return errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
}

// isStillEmptying reports whether a folder may have only files left whose deletion waits for someone to close them.
func isStillEmptying(err error) bool { return errors.Is(err, windows.ERROR_DIR_NOT_EMPTY) }

const anySharing = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE

// openFile knows the flags that OpenFile names. It differs from os.OpenFile in FILE_SHARE_DELETE.
func openFile(path string, flag int, _ fs.FileMode) (*os.File, error) {
	access, creation := uint32(windows.GENERIC_READ), uint32(windows.OPEN_EXISTING)
	if flag&os.O_APPEND != 0 {
		access |= windows.FILE_APPEND_DATA
	} else if flag&(os.O_WRONLY|os.O_RDWR) != 0 {
		access |= windows.GENERIC_WRITE
	}
	if flag&os.O_EXCL != 0 {
		creation = windows.CREATE_NEW
	} else if flag&os.O_CREATE != 0 {
		creation = windows.OPEN_ALWAYS
	}
	handle, err := openHandle(path, access, creation, windows.FILE_ATTRIBUTE_NORMAL)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	file := os.NewFile(uintptr(handle), path)
	if flag&os.O_TRUNC == 0 {
		return file, nil
	}
	if err := file.Truncate(0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func openHandle(path string, access, creation, flags uint32) (windows.Handle, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return 0, err
	}
	return windows.CreateFile(name, access, anySharing, nil, creation, flags, 0)
}

// sameFile goes by the time of creation: os.SameFile would open whatever has the name by now. See also outdate.
func sameFile(a, b fs.FileInfo) bool {
	first, isKnown := a.Sys().(*syscall.Win32FileAttributeData)
	second, isKnownToo := b.Sys().(*syscall.Win32FileAttributeData)
	return isKnown && isKnownToo && first.CreationTime == second.CreationTime
}

// inFolder calls fn with a path's folder and its name there. Unlike the rest of package os, an os.Root
// frees the name of an open file at once when it deletes or replaces it, if the file's readers allow that.
func inFolder(op, path string, fn func(folder *os.Root, name string) error) error {
	folder, err := os.OpenRoot(filepath.Dir(path))
	if err == nil {
		defer folder.Close()
		err = fn(folder, filepath.Base(path))
	}
	if at, ok := errors.AsType[*fs.PathError](err); ok {
		return &fs.PathError{Op: op, Path: path, Err: at.Err}
	}
	return err
}

func unlink(path string) error { return inFolder("remove", path, (*os.Root).Remove) }

func rename(from, to string) error {
	err := moveThrough(from, to)
	if !errors.Is(err, windows.ERROR_ACCESS_DENIED) || filepath.Dir(from) != filepath.Dir(to) {
		return err
	}
	// MoveFileEx replaces no open file, even if its reader allows that.
	if inFolder("rename", from, func(folder *os.Root, name string) error { return folder.Rename(name, filepath.Base(to)) }) != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}

// moveThrough returns once the new name is on disk.
func moveThrough(from, to string) error {
	oldName, oldErr := windows.UTF16PtrFromString(from)
	newName, newErr := windows.UTF16PtrFromString(to)
	err := errors.Join(oldErr, newErr)
	if err == nil {
		err = windows.MoveFileEx(oldName, newName, windows.MOVEFILE_REPLACE_EXISTING|windows.MOVEFILE_WRITE_THROUGH)
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

// replace has no use for a mode: a file has the access list of its folder.
func replace(path string, data []byte, _ fs.FileMode) error {
	old, _ := os.Lstat(path) // there need be none
	if old != nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), leftoverPrefix+filepath.Base(path))
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close(), outdate(old, file.Name())); err == nil {
		err = Rename(file.Name(), path)
	}
	if err != nil {
		_ = Unlink(file.Name()) // or RemoveLeftovers does
	}
	return err
}

// outdate gives a new file a later time than the one that it replaces, for Unchanged.
// Files of one tick of the clock have the same time, and a new one inherits the old one's time of creation.
func outdate(old fs.FileInfo, path string) error {
	now, err := os.Stat(path)
	if old == nil || err != nil {
		return err
	}
	if ahead := old.ModTime().Sub(now.ModTime()); ahead < 0 || ahead > time.Second { // more means that the clock has been set
		return nil
	}
	return WhileInUse(func() error { return os.Chtimes(path, time.Time{}, old.ModTime().Add(time.Microsecond)) })
}

// isPrivate holds for 0711 too. That lets a step's user pass, and on Windows no step has a user of its own.
func isPrivate(mode fs.FileMode) bool { return mode&0o066 == 0 }

func mkdir(dir string, mode fs.FileMode) error {
	if !isPrivate(mode) {
		return os.MkdirAll(dir, mode)
	}
	err := acl.MkdirPrivate(dir)
	if errors.Is(err, fs.ErrExist) && isFolder(dir) { // someone else was faster
		return checkFolder(dir, mode)
	}
	return err
}

// checkFolder refuses a private folder that a user has made beforehand, as anyone may at the top of a drive.
func checkFolder(dir string, mode fs.FileMode) error {
	if !isPrivate(mode) {
		return nil
	}
	if info, err := os.Lstat(dir); err == nil && !info.IsDir() {
		return fmt.Errorf("cannot trust %s: it is a link, and not a folder", dir)
	}
	if err := acl.CheckOwner(dir); err != nil {
		return fmt.Errorf("cannot trust %s: %w", dir, err)
	}
	return nil
}

func syncDir(dir string) error {
	folder, err := openHandle(dir, windows.FILE_APPEND_DATA, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS)
	if err == nil {
		err = errors.Join(windows.FlushFileBuffers(folder), windows.CloseHandle(folder))
	}
	// NTFS and ReFS flush a folder. A share does not, nor may a folder be flushed that another program keeps to itself.
	if err == nil || isInUse(err) || errors.Is(err, windows.ERROR_INVALID_FUNCTION) || errors.Is(err, windows.ERROR_NOT_SUPPORTED) {
		return nil
	}
	return &fs.PathError{Op: "sync", Path: dir, Err: err}
}
