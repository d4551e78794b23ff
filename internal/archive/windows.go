package archive

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/afterboot/afterboot/settings"
)

// This file has what a folder on Windows needs. Fewer names are allowed there, and several mean one file.

// onWindows also means that files have no modes, and that scripts keep their BOM and CRLF.
const onWindows = runtime.GOOS == "windows"

// CheckName fails for a clean relative path, with forward slashes, under which this system would keep no file, or one of another name.
func CheckName(name string) error {
	for part := range strings.SplitSeq(name, "/") {
		if onWindows && part != "." && (!utf8.ValidString(part) || !settings.Windows.IsFileName(part)) {
			return errors.New(`on Windows a name must be UTF-8 without \ < > : " | ? *, not end in a dot or a space, and not be a device's, such as NUL`)
		}
	}
	return nil
}

// respell returns a name with each folder as the archive first wrote it. Two files whose names differ only in case are an error.
func (t *tree) respell(name string) (string, error) {
	if !onWindows || name == "." {
		return name, nil
	}
	parent, err := t.respell(path.Dir(name))
	if err != nil {
		return "", err
	}
	name = path.Join(parent, path.Base(name))
	first, isKnown := t.spellings[settings.Windows.Fold(name)]
	_, isDir := t.dirs[first]
	switch {
	case !isKnown && t.folder.isShortName(name):
		return "", fmt.Errorf("on Windows, %.200q is short for another name in its folder", name)
	case !isKnown:
		t.spellings[settings.Windows.Fold(name)] = name
		return name, nil
	case first != name && !isDir:
		return "", fmt.Errorf("its name differs only in case from %.200q, which is the same file on Windows", first)
	}
	return first, nil
}

// isShortName reports whether a name such as PROGRA~1 leads to a file or folder that has another name.
func (f *Folder) isShortName(name string) bool {
	base := path.Base(name)
	if !strings.Contains(base, "~") || len([]rune(base)) > len("ABCDEF~1.TXT") {
		return false
	}
	if _, err := f.Root.Lstat(name); err != nil {
		return false
	}
	entries, _ := fs.ReadDir(f.Root.FS(), path.Dir(name)) // in doubt it is one
	return !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), base) })
}

// unlink frees a name. Windows deletes no program that runs, but lets it be renamed.
// It then counts as placed, and so goes when the step's files are next taken out.
func (f *Folder) unlink(name string) error {
	err := f.Root.Remove(name)
	if !onWindows || !errors.Is(err, fs.ErrPermission) {
		return err
	}
	aside := name + ".old-" + rand.Text()[:8]
	if old, statErr := f.Root.Lstat(name); statErr != nil || !old.Mode().IsRegular() || f.Root.Rename(name, aside) != nil {
		return err
	}
	f.note(aside, regular)
	return nil
}

// symlink makes sure of the link: a file system without them may report success.
func (f *Folder) symlink(target, name string) error {
	if err := f.Root.Symlink(filepath.FromSlash(target), name); err != nil || !onWindows {
		return err
	}
	if made, err := f.Root.Lstat(name); err != nil || made.Mode().Type() != fs.ModeSymlink {
		return &fs.PathError{Op: "symlink", Path: name, Err: errors.ErrUnsupported}
	}
	return nil
}

// maxChain is how many links Windows follows on the way to one file.
const maxChain = 63

// targetsFirst puts each link after those that its target passes through. On Windows a link is
// either for a file or for a folder, which is decided by what it leads to when it is made.
func targetsFirst(names []string, links map[string]string) (ordered []string) {
	seen := map[string]bool{}
	var visit func(name string, depth int)
	visit = func(name string, depth int) {
		target, isLink := links[name]
		if !isLink || seen[name] || depth > maxChain {
			return
		}
		seen[name] = true
		at := path.Dir(name)
		for part := range strings.SplitSeq(target, "/") {
			at = path.Join(at, part)
			visit(at, depth+1)
		}
		ordered = append(ordered, name)
	}
	for _, name := range names {
		visit(name, 0)
	}
	return ordered
}
