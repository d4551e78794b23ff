//go:build integration

package bench

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// usedDirs are removed only after the last benchmark. For a minute, ext4 without a journal looks at each
// inode that was deleted whenever it makes a file, so a sample would pay for the tidying of those before it.
var usedDirs []string

// diskDir makes a folder in dist/, since the temporary folder is in memory, where syncing is free.
func diskDir(b *testing.B) string {
	dist := filepath.Join(bed.Checkout(b), "dist")
	bed.Must(b, os.MkdirAll(dist, 0o755))
	var disk unix.Statfs_t
	bed.Must(b, unix.Statfs(dist, &disk))
	if disk.Type == unix.TMPFS_MAGIC {
		b.Fatalf("%s is in memory, and the benchmarks need a disk", dist)
	}
	dir, err := os.MkdirTemp(dist, "bench-") //nolint:usetesting // b.TempDir is in memory
	bed.Must(b, err)
	usedDirs = append(usedDirs, dir)
	b.Cleanup(func() { freeRoom(b, dir) })
	return dir
}

// freeRoom removes the large files in a folder that is no longer needed.
func freeRoom(b *testing.B, dir string) {
	const large = 1 << 20
	bed.Must(b, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil || info.Size() < large {
			return err
		}
		return os.Remove(path)
	}))
}

// flush writes out what setting up a sample has left in memory, so that the sample does not pay for it.
func flush(b *testing.B, dir string) {
	f, err := os.Open(dir)
	bed.Must(b, err)
	defer f.Close()
	bed.Must(b, unix.Syncfs(int(f.Fd())))
}
