//go:build integration

package wine

import (
	"archive/zip"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// unpacked has, for each zip, a function that unpacks it once and returns the folder.
var unpacked sync.Map

// copyPackage lays a package out in a folder of this computer. The source is a zip, or a folder with what a zip would have.
func copyPackage(t testing.TB, source, to string) {
	t.Helper()
	if filepath.Ext(source) == ".zip" {
		once, _ := unpacked.LoadOrStore(source, sync.OnceValues(func() (string, error) { return unzip(source) }))
		dir, err := once.(func() (string, error))()
		bed.Must(t, err)
		source = dir
	}
	bed.Must(t, os.CopyFS(to, os.DirFS(source)))
}

// unzip leaves its folder to the isolation, which deletes it with the namespaces.
func unzip(path string) (dir string, err error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return "", err
	}
	dir, err = os.MkdirTemp("", "package")
	if err == nil {
		err = os.CopyFS(dir, archive)
	}
	return dir, errors.Join(err, archive.Close())
}

// FaultyPackage returns the package with the build that has fault points. They do nothing on a machine without the folder C:\faults.
// The padding goes on the program's end, so that two paddings make two builds.
func FaultyPackage(t testing.TB, padding string) string {
	t.Helper()
	dir := t.TempDir()
	copyPackage(t, bed.WindowsPackage(t), dir)
	program, err := os.ReadFile(bed.FaultyBinary(t) + ".exe")
	bed.Must(t, err)
	bed.Must(t, os.WriteFile(filepath.Join(dir, "bin", "afterboot.exe"), append(program, padding...), 0o755))
	return dir
}
