//go:build integration

package wine

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// Path returns where this computer has a path of the drive C:, in whichever case that is written. It need not exist.
func (v *VM) Path(path string) string {
	found := filepath.Join(v.prefix, "drive_c")
	for _, name := range strings.Split(path, `\`)[1:] {
		entries, _ := os.ReadDir(found)
		if i := slices.IndexFunc(entries, func(e os.DirEntry) bool { return strings.EqualFold(e.Name(), name) }); i >= 0 {
			name = entries[i].Name()
		}
		found = filepath.Join(found, name)
	}
	return found
}

// Exists reports whether there is anything at a path.
func (v *VM) Exists(path string) bool { return bed.Exists(v.Path(path)) }

// ReadFile returns the content of a file that must exist.
func (v *VM) ReadFile(path string) string {
	v.T.Helper()
	return bed.ReadText(v.T, v.Path(path))
}

// WriteFile writes a file, and makes the folders that lead to it.
func (v *VM) WriteFile(path, content string) {
	v.T.Helper()
	bed.Must(v.T, os.MkdirAll(filepath.Dir(v.Path(path)), 0o755))
	bed.Must(v.T, os.WriteFile(v.Path(path), []byte(content), 0o755))
}
