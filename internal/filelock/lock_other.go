//go:build !windows

package filelock

import (
	"os"

	"github.com/gofrs/flock"
)

// Lock is a lock on one file.
type Lock = flock.Flock

// New returns the lock on a file, untaken. Taking it makes the file.
func New(path string) *Lock { return flock.New(path) }

// OnFolder returns the lock on a folder, untaken.
func OnFolder(dir string) *Lock { return flock.New(dir, flock.SetFlag(os.O_RDONLY)) }
