package archive

import (
	"bytes"
	"io"
	"os"
	"slices"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/text"
)

// ScriptExtensions returns the endings that mark a step's file as a script.
func ScriptExtensions() []string { return []string{".sh", ".bash", ".py", ".pl"} }

// AsScript returns a newly opened file's content without BOM and CRLF if it starts with #! or name
// has one of the extensions, in any case. Otherwise it returns the file itself.
func AsScript(file *os.File, name string, extensions []string) (io.Reader, error) {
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
