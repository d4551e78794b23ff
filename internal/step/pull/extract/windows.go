package extract

import (
	"archive/tar"
	"errors"
	"io/fs"
	"path"
	"runtime"
	"strings"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/settings"
)

// This file has what differs for an image that is made for Windows, and on a host that runs it.

// Layout is how an image's layers hold its files.
type Layout int

// The layouts.
const (
	// Plain layers hold the root folder.
	Plain Layout = iota
	// Windows layers hold drive C: under Files, beside the registry and a virtual machine's files. Their names ignore case.
	Windows
)

// key returns what all spellings of a name have in common.
func (l Layout) key(name string) string {
	if l == Windows {
		return strings.ToLower(name)
	}
	return name
}

// entryOf returns false for a header that is about none of the image's files.
func (l Layout) entryOf(at position, header *tar.Header) (e entry, isAmongFiles bool) {
	e = entry{at, path.Clean("/" + header.Name), header.Typeflag, header.Linkname, modeOf(header)}
	if l == Plain {
		return e, true
	}
	switch e.Type {
	case tar.TypeLink:
		e.Target, _ = underFiles(e.Target)
	case tar.TypeSymlink: // or a junction
		e.Target = onDriveC(e.Target)
	}
	e.Path, isAmongFiles = underFiles(header.Name)
	return e, isAmongFiles
}

// underFiles turns Files\app\a.exe into /app/a.exe.
func underFiles(name string) (inImage string, isUnder bool) {
	top, rest, _ := strings.Cut(path.Clean("/" + strings.ReplaceAll(name, `\`, "/"))[1:], "/")
	if !strings.EqualFold(top, "Files") {
		return "", false
	}
	return "/" + rest, true
}

// onDriveC turns a link's target into a path in the image, or into "" if it is on another drive or a share.
func onDriveC(target string) string {
	target = strings.ReplaceAll(target, `\`, "/")
	target = strings.TrimPrefix(strings.TrimPrefix(target, "/??/"), "//?/")
	if len(target) >= 3 && strings.EqualFold(target[:3], "C:/") {
		return target[2:]
	}
	if strings.Contains(target, ":") || strings.HasPrefix(target, "//") {
		return ""
	}
	return target
}

// A Windows host has no modes. Its links are of two kinds, so none is made.
const hostIsWindows = runtime.GOOS == "windows"

// hostMode leaves no file read-only on Windows, as that could not be replaced.
func hostMode(mode fs.FileMode) fs.FileMode {
	if hostIsWindows {
		return 0o755
	}
	return mode
}

// hostKey returns what all spellings of a path on the host have in common.
func hostKey(name string) string { return settings.OS(runtime.GOOS).Fold(name) }

// commitOnWindows waits for a reader of the old file. A program that runs can be renamed there, but not
// replaced or deleted, so its file stays beside the new one until a later extraction.
func (s staged) commitOnWindows() error {
	aside := s.temporary() + ".old"
	_ = s.root.Remove(aside) // if there is one, and it has ended
	err := s.rename()
	old, statErr := s.root.Lstat(s.name)
	switch {
	case err == nil, statErr == nil && old.IsDir():
		return err
	case s.root.Rename(s.name, aside) != nil:
		return durable.WhileInUse(s.rename)
	}
	if err := durable.WhileInUse(s.rename); err != nil {
		return errors.Join(err, s.root.Rename(aside, s.name))
	}
	_ = s.root.Remove(aside) // likewise
	return nil
}
