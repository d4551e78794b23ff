// Package native lets one unit test run on Linux and on Windows.
package native

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// IsWindows says which of the two it is.
const IsWindows = runtime.GOOS == "windows"

// Pick returns the value for this system.
func Pick[T any](onLinux, onWindows T) T {
	if IsWindows {
		return onWindows
	}
	return onLinux
}

// NeedsLinux skips a test on Windows, for this reason.
func NeedsLinux(t testing.TB, reason string) {
	t.Helper()
	if IsWindows {
		t.Skip(reason)
	}
}

// HasSymlinks is false under Wine, which makes none.
func HasSymlinks(t testing.TB) bool {
	link := filepath.Join(t.TempDir(), "link")
	_ = os.Symlink("target", link) // Wine reports success
	info, err := os.Lstat(link)
	return err == nil && info.Mode().Type() == fs.ModeSymlink
}

// NeedsSymlinks skips a test under Wine.
func NeedsSymlinks(t testing.TB) {
	t.Helper()
	if IsWindows && !HasSymlinks(t) {
		t.Skip("no symbolic link can be made here")
	}
}

// HasMode reports whether a file has these permissions. On Windows there are none to differ.
func HasMode(info fs.FileInfo, mode fs.FileMode) bool { return IsWindows || info.Mode().Perm() == mode }
