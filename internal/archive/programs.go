package archive

import (
	"bytes"
	"debug/elf"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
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
		if err := t.treatAsDownload(name); err != nil {
			return err
		}
	}
	return nil
}

// treatAsDownload lets a program or any file from Windows run, and takes the BOM and CRLF out of a script.
func (t *tree) treatAsDownload(name string) error {
	info, err := t.folder.Root.Lstat(name)
	if err != nil || info.Mode()&0o400 == 0 { // nobody is meant to read it, let alone run it
		return err
	}
	// From the written file, as conversion reads twice and an entry cannot seek.
	file, err := t.folder.Root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	head, err := headOf(file)
	if err != nil {
		return err
	}
	mode, script := info.Mode().Perm(), isScript(head, name, ScriptExtensions())
	if isFromWindows(mode) {
		mode = downloadMode
	} else if script || bytes.HasPrefix(head, []byte(elf.ELFMAG)) {
		mode |= (mode & 0o444) >> 2 // for whoever may read it
	}
	converts := script && !t.folder.Verbatim && !t.hardLinked[name] // a converted file is a new one, which would part a link from it
	if err := file.Chmod(mode); err != nil || !converts {
		return err
	}
	content, err := text.UnixReader(file)
	if err != nil || content == file {
		return err
	}
	return t.makeFile(name, entry{content: content, mode: mode, modified: info.ModTime()})
}

// ScriptExtensions returns the endings that mark a step's file as a script.
func ScriptExtensions() []string { return []string{".sh", ".bash", ".py", ".pl"} }

// AsScript returns a newly opened file's content without BOM and CRLF if it starts with #! or name
// has one of the extensions, in any case. Otherwise, and always on Windows, it returns the file itself.
func AsScript(file *os.File, name string, extensions []string) (io.Reader, error) {
	if onWindows {
		return file, nil
	}
	head, err := headOf(file)
	if err != nil {
		return nil, err
	}
	if isUnmarkedScript(head, name) {
		return nil, failure.New(failure.CannotStart, "Save the script as UTF-8, and upload it again.",
			"%s has NUL bytes between its characters, as UTF-16 without a byte order mark has", name)
	}
	if isScript(head, name, extensions) {
		return text.UnixReader(file)
	}
	return file, nil
}

func headOf(file *os.File) ([]byte, error) {
	const size = 8 // holds a BOM and #! in UTF-16
	return io.ReadAll(io.NewSectionReader(file, 0, size))
}

func isScript(head []byte, name string, extensions []string) bool {
	return text.HasShebang(head) || slices.Contains(extensions, extensionOf(name))
}

// isUnmarkedScript reports whether a script starts with two characters that are each half NUL. Any other file that does may be data.
func isUnmarkedScript(head []byte, name string) bool {
	isHalfNUL := func(pair []byte) bool { return bytes.Count(pair, []byte{0}) == 1 }
	isWide := len(head) >= 4 && isHalfNUL(head[:2]) && isHalfNUL(head[2:4])
	return isWide && isScript(bytes.ReplaceAll(head, []byte{0}, nil), name, ScriptExtensions())
}
