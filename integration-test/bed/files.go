//go:build integration

package bed

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"testing"
)

// ReadText returns the content of a file that must exist.
func ReadText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	Must(t, err)
	return string(text)
}

// Mebibyte is its number of bytes.
const Mebibyte = 1 << 20

// Noise returns random bytes.
func Noise(size int) []byte {
	content := make([]byte, size)
	rand.Read(content)
	return content
}

// FilesUnder lists everything below root, by relative path.
func FilesUnder(t *testing.T, root string) []string {
	t.Helper()
	var paths []string
	Must(t, fs.WalkDir(os.DirFS(root), ".", func(path string, _ fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) { // a temporary file of a running process
			return nil
		}
		paths = append(paths, path)
		return err
	}))
	return paths
}

// Exists reports whether there is anything at path, be it only a dangling link.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// WriteProgram writes an executable file, with the same care as Unpack.
func WriteProgram(t testing.TB, path, text string) {
	t.Helper()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	Must(t, os.WriteFile(path, []byte(text), 0o755))
}
