//go:build integration

package bed

import (
	"archive/zip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Checkout returns the repository's top folder.
func Checkout(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	Must(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if Exists(filepath.Join(dir, "go.mod")) {
			return dir
		}
	}
	t.Fatal("the tests must run inside the checkout")
	return ""
}

// Package returns the path of the zip under test: AFTERBOOT_PACKAGE, or the only one for Linux in dist/.
func Package(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("AFTERBOOT_PACKAGE"); path != "" {
		return path
	}
	found, err := filepath.Glob(filepath.Join(Checkout(t), "dist", "Afterboot-*.zip"))
	Must(t, err)
	found = slices.DeleteFunc(found, func(path string) bool { return strings.HasSuffix(path, windowsEnding) })
	if len(found) != 1 {
		t.Fatalf("dist/ holds %d packages: run `make test`, or `make package` and set AFTERBOOT_PACKAGE to the zip's absolute path", len(found))
	}
	return found[0]
}

const windowsEnding = "-windows.zip"

// WindowsPackage returns the path of the zip for Windows, which lies beside Package.
func WindowsPackage(t testing.TB) string {
	t.Helper()
	return strings.TrimSuffix(Package(t), ".zip") + windowsEnding
}

// FaultyBinary returns the path of the build with fault points.
func FaultyBinary(t testing.TB) string {
	t.Helper()
	path := filepath.Join(Checkout(t), "bin", "afterboot-faults")
	if !Exists(path) {
		Unavailable(t, "the build with fault points is missing: run `make bin/afterboot-faults`")
	}
	return path
}

// Unpack extracts the package into dir, with every file executable as the agent leaves them.
func Unpack(t testing.TB, dir string) {
	t.Helper()
	archive, err := zip.OpenReader(Package(t))
	Must(t, err)
	defer archive.Close()
	// A child forked meanwhile would hold the files open, and running them would fail with "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	Must(t, os.CopyFS(dir, archive))
	for _, file := range archive.File {
		Must(t, os.Chmod(filepath.Join(dir, file.Name), 0o755))
	}
}

// Binary unpacks the package and returns the path of its program for this machine, which is named
// afterboot and is alone in its folder, ready for PATH.
func Binary(t testing.TB) string {
	t.Helper()
	unpacked, binary := t.TempDir(), filepath.Join(t.TempDir(), "afterboot")
	Unpack(t, unpacked)
	Must(t, os.Rename(filepath.Join(unpacked, "bin", "afterboot-"+runtime.GOARCH), binary))
	return binary
}

// ReleaseFile returns the path of the one file that matches a pattern, in the release folder of the package under test.
func ReleaseFile(t testing.TB, pattern string) string {
	t.Helper()
	dist, name := filepath.Split(Package(t))
	version := strings.TrimSuffix(strings.TrimPrefix(name, "Afterboot-"), ".zip")
	found, err := filepath.Glob(filepath.Join(dist, version, pattern))
	Must(t, err)
	if len(found) != 1 {
		t.Fatalf("the folder %s beside the package has %d files like %s: run `make package`", version, len(found), pattern)
	}
	return found[0]
}
