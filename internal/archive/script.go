package archive

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/text"
)

// ScriptExtensions returns the endings that mark a step's file as a script.
func ScriptExtensions() []string { return []string{".sh", ".bash", ".py", ".pl"} }

// AsScript returns a newly opened file's content without BOM and CRLF if it starts with #! or name
// has one of the extensions, in any case. Otherwise it returns the file itself.
func AsScript(file *os.File, name string, extensions []string) (io.Reader, error) {
	head := make([]byte, 8) // holds a BOM and #! in UTF-16
	n, err := file.ReadAt(head, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	head = head[:n]
	extension := strings.ToLower(path.Ext(name))
	if isUnmarkedScript(head, extension) {
		return nil, failure.New(failure.CannotStart, "Save the script as UTF-8, and upload it again.",
			"%s has NUL bytes between its characters, as UTF-16 without a byte order mark has", name)
	}
	if text.HasShebang(head) || slices.Contains(extensions, extension) {
		return text.UnixReader(file)
	}
	return file, nil
}

// isUnmarkedScript reports whether a script starts with a character that is half NUL. Any other file that does may be data.
func isUnmarkedScript(head []byte, extension string) bool {
	if len(head) < 2 || bytes.Count(head[:2], []byte{0}) != 1 {
		return false
	}
	namesInterpreter := bytes.HasPrefix(bytes.ReplaceAll(head, []byte{0}, nil), []byte("#!/"))
	return namesInterpreter || slices.Contains(ScriptExtensions(), extension)
}
