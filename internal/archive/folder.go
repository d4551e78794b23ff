package archive

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
)

// Owner is the user and group that files are given to.
type Owner struct{ UID, GID int }

// Folder is where one download or archive is written. Nothing is written outside it.
// It may hold what scripts wrote. Of that, only a file, a link or an empty folder is ever replaced,
// and only by a file or a link of the same name.
type Folder struct {
	Root  *os.Root
	Owner *Owner // nil leaves files to this process's user
	// Verbatim keeps the BOM and CRLF of scripts in an archive that was made on Windows.
	Verbatim bool

	placed map[string]kind
}

// Placed returns the name of every file, link and folder that was made here, parents first.
func (f *Folder) Placed() []string { return slices.Sorted(maps.Keys(f.placed)) }

func (f *Folder) note(name string, k kind) {
	if f.placed == nil {
		f.placed = map[string]kind{}
	}
	f.placed[name] = k
}

// Replace has create make a file, in place of a file or link of that name.
// The old file is unlinked, not overwritten: it may be running, or be a link to something else.
func (f *Folder) Replace(name string, create func() error) error {
	if err := f.makeWay(name); err != nil {
		return err
	}
	if err := create(); err != nil {
		_ = f.makeWay(name) // if this fails too, a half is at least not executable
		return err
	}
	f.note(name, regular)
	return nil
}

// Put writes one file with exactly this mode, if the system has modes, as Replace does.
func (f *Folder) Put(name string, content io.Reader, mode fs.FileMode) error {
	return f.Replace(name, func() error {
		file, err := f.Root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(f.fill(file, content, mode), file.Close())
	})
}

func (f *Folder) fill(file *os.File, content io.Reader, mode fs.FileMode) error {
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	if f.Owner != nil {
		if err := file.Chown(f.Owner.UID, f.Owner.GID); err != nil {
			return err
		}
	}
	if onWindows {
		return nil // a mode could only make it read-only
	}
	return file.Chmod(mode)
}

// makeWay removes the file, link or empty folder that has this name.
func (f *Folder) makeWay(name string) error {
	err := durable.WhileInUse(func() error { return f.unlink(name) })
	if errors.Is(err, fs.ErrExist) { // which is how Go reports a folder that is not empty
		return f.inTheWay(name, "a folder that is not empty", "a file")
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	delete(f.placed, name)
	return nil
}

func (f *Folder) inTheWay(name, found, wanted string) error {
	return failure.New(failure.CannotStart, "Move it away, or give the download or the archive's entry another name.",
		"%.200q in %s is %s, and stands where %s must go", failure.Quote(name), f.Root.Name(), found, wanted)
}

// MakeFolders makes a folder and those above it, so that no part of the path is a link.
func (f *Folder) MakeFolders(name string) error {
	if name == "." {
		return nil
	}
	if err := f.MakeFolders(path.Dir(name)); err != nil {
		return err
	}
	return f.makeFolder(name)
}

// makeFolder makes one folder. One that is there already keeps its mode and its owner.
func (f *Folder) makeFolder(name string) error {
	if f.placed[name] == regular {
		if err := f.makeWay(name); err != nil {
			return err
		}
	}
	old, err := f.Root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case old.IsDir():
		return nil
	case old.Mode()&(fs.ModeSymlink|fs.ModeIrregular) != 0: // the latter is a junction
		return f.inTheWay(name, "a link", "a folder")
	default:
		return f.inTheWay(name, "a file", "a folder")
	}
	if err := f.Root.Mkdir(name, 0o700); err != nil {
		return err
	}
	f.note(name, directory)
	if err := f.Root.Chmod(name, folderMode); err != nil { // whatever the umask
		return err
	}
	return f.own(name)
}

// folderMode is the mode of a folder that no archive gives one.
const folderMode fs.FileMode = 0o755

// own gives a folder or a link to the owner.
func (f *Folder) own(name string) error {
	if f.Owner == nil {
		return nil
	}
	return f.Root.Lchown(name, f.Owner.UID, f.Owner.GID)
}
