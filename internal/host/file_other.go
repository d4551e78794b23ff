//go:build !linux

package host

import (
	"io/fs"
	"os"
)

// StateOf knows no state: it needs Linux.
func StateOf(fs.FileInfo) (FileState, bool) { return FileState{}, false }

// Unshared cannot tell: it needs Linux.
func Unshared(*os.File) bool { return false }

// FreeSpace cannot tell: it needs Linux.
func FreeSpace(string) (int64, bool) { return 0, false }

// DiskAt cannot tell: it needs Linux.
func DiskAt(string) Disk { return Disk{} }

// Authorities finds no bundle: other systems verify certificates themselves.
func Authorities() []byte { return nil }

// SameDisk is not known here.
func SameDisk(string, string) bool { return false }
