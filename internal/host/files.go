package host

import (
	"errors"
	"io/fs"
	"os"
)

// Files does with files what package os cannot.
type Files interface {
	// RemoveTree deletes a folder. It refuses if the machine's own files may be mounted in it.
	RemoveTree(dir string) error
	// StateOf returns the state in what Stat gave. What the system does not tell is zero.
	StateOf(info fs.FileInfo) FileState
	// Unshared reports whether a file is known to have one name, and to be in use nowhere else.
	Unshared(file *os.File) bool
}

// FileState is what the system keeps about a file. Changed moves with every write, link, rename and change
// of attributes, and no program can set it, but it moves only as often as the system's clock ticks.
type FileState struct {
	Inode    uint64 `json:"inode"`
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"` // in nanoseconds, as is Changed
	Changed  int64  `json:"changed"`
}

// ErrOtherDisk means that a disk could not be flushed which holds neither the system nor Afterboot's state.
var ErrOtherDisk = errors.New("what steps wrote there may be lost")

// Disks are the machine's file systems.
type Disks interface {
	// Flush puts all that has been written to local file systems on disk. Its error can be ErrOtherDisk.
	Flush() error
	// DiskAt describes the file system that holds path. One that tells nothing is taken to be writable and endless.
	DiskAt(path string) Disk
	// SameDisk reports whether two paths are known to be on one file system.
	SameDisk(a, b string) bool
	// InMemory reports whether files at a path, which need not exist yet, are known to be kept on no disk.
	InMemory(path string) bool
}

// Disk is what a file system may have against a step.
type Disk struct {
	Full, ReadOnly bool
	Free           int64 // the bytes that anyone may still write
}
