//go:build !windows

package durable

import (
	"errors"
	"io/fs"
	"os"

	"github.com/moby/sys/atomicwriter"
)

// isInUse is never so: an open file stands in nobody's way here.
func isInUse(error) bool { return false }

func isStillEmptying(error) bool { return false }

func openFile(path string, flag int, mode fs.FileMode) (*os.File, error) {
	return os.OpenFile(path, flag, mode)
}

func sameFile(a, b fs.FileInfo) bool { return os.SameFile(a, b) }

func rename(from, to string) error { return os.Rename(from, to) }

func unlink(path string) error { return os.Remove(path) }

func replace(path string, data []byte, mode fs.FileMode) error {
	return atomicwriter.WriteFile(path, data, mode)
}

func mkdir(dir string, mode fs.FileMode) error {
	if err := os.MkdirAll(dir, mode); err != nil {
		return err
	}
	return os.Chmod(dir, mode)
}

func checkFolder(string, fs.FileMode) error { return nil }

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
