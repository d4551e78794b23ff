package archive

import (
	"bytes"
	"debug/elf"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/text"
)

// downloadMode is what a step's downloaded files get.
const downloadMode fs.FileMode = 0o755

// windowsPrograms are the endings for which Windows' tar makes up execute bits.
var windowsPrograms = []string{".exe", ".com", ".bat", ".cmd"}

func extensionOf(name string) string { return strings.ToLower(path.Ext(name)) }

// showsExecuteBits reports whether an entry proves that the archive's maker recorded who may run a file.
func (e entry) showsExecuteBits() bool {
	if e.kind != regular || e.hasNoMode {
		return false
	}
	return e.mode&0o111 != 0 && !slices.Contains(windowsPrograms, extensionOf(e.name))
}

// isFromWindows reports whether a mode in an archive without execute bits is Windows' way to say "not read-only".
func isFromWindows(mode fs.FileMode) bool { return mode&0o002 != 0 }

// supplyExecuteBits lets the programs of an archive that has no execute bits run as downloads do.
func (t *tree) supplyExecuteBits() error {
	for name, mode := range t.dirs {
		if isFromWindows(mode) {
			t.dirs[name] = folderMode
		}
	}
	for _, name := range t.folder.Placed() {
		if t.folder.placed[name] != regular {
			continue
		}
		if err := t.supplyExecuteBitsTo(name); err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) supplyExecuteBitsTo(name string) error {
	info, err := t.folder.Root.Lstat(name)
	if err != nil {
		return err
	}
	mode := info.Mode().Perm()
	if isFromWindows(mode) {
		return t.treatAsDownload(name, downloadMode, info.ModTime())
	}
	if mode&0o400 == 0 {
		return nil // nobody is meant to read it, let alone run it
	}
	if runs, err := t.isProgram(name); err != nil || !runs {
		return err
	}
	forReaders := (mode & 0o444) >> 2
	return t.treatAsDownload(name, mode|forReaders, info.ModTime())
}

// isProgram reports whether a file is a script or a Linux binary.
func (t *tree) isProgram(name string) (bool, error) {
	file, err := t.folder.Root.Open(name)
	if err != nil {
		return false, err
	}
	defer file.Close()
	head, err := headOf(file)
	return isScript(head, name, ScriptExtensions()) || bytes.HasPrefix(head, []byte(elf.ELFMAG)), err
}

// treatAsDownload gives a file this mode, and takes the BOM and CRLF out of a script.
func (t *tree) treatAsDownload(name string, mode fs.FileMode, modified time.Time) error {
	if err := t.folder.Root.Chmod(name, mode); err != nil {
		return err
	}
	if t.folder.Verbatim || t.hardLinked[name] { // a converted file is a new one, which would part a link from it
		return nil
	}
	// From the written file, as conversion reads twice and an entry cannot seek.
	file, err := t.folder.Root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if head, err := headOf(file); err != nil || !isScript(head, name, ScriptExtensions()) {
		return err
	}
	content, err := text.UnixReader(file)
	if err != nil || content == file {
		return err
	}
	if err := t.folder.Put(name, content, mode); err != nil {
		return err
	}
	return t.folder.Root.Chtimes(name, time.Time{}, modified)
}
