// Package reserve sets a little room aside in a folder, for the writes that must succeed on a full disk.
//
// The reserve is a few hidden files. Each one that is deleted frees both blocks and an inode.
package reserve

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/afterboot/afterboot/internal/durable"
)

const (
	pieces    = 8
	pieceSize = 32 << 10
)

// Need is how much a write matters, as the number of pieces that it must leave. Whatever filled
// the disk may take each piece as it is freed, so frequent writes could otherwise use them all up.
type Need int

// The needs. What Notable leaves holds the largest status.
const (
	Routine Need = 6 // progress, which a later write makes good
	Notable Need = 4
	Vital   Need = 0 // a step's outcome, or a final status
)

// Full reports whether err comes from a lack of blocks, inodes or quota.
func Full(err error) bool { return isAny(err, fullErrors) }

// ReadOnly reports whether err comes from a disk that takes no writes, where no reserve helps.
func ReadOnly(err error) bool { return isAny(err, readOnlyErrors) }

func isAny(err error, kinds []error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// Fill makes the reserve in dir whole.
func Fill(dir string) error {
	for i := range pieces {
		path := piece(dir, i)
		if info, err := os.Stat(path); err == nil && info.Size() == pieceSize {
			continue
		}
		noise := make([]byte, pieceSize) // zeros would take no room where files are compressed
		rand.Read(noise)
		if err := durable.Overwrite(path, noise); err != nil {
			_ = durable.Unlink(path) // a part of a piece is room that a write could use
			return err
		}
	}
	return nil
}

// Write calls write, which puts a file in dir. For as long as that finds the disk full,
// it gives up a piece of the reserve and calls it again. If there is room, the reserve grows back.
func Write(dir string, need Need, write func() error) error {
	err := write()
	if err == nil {
		_ = Fill(dir) // as far as it goes
	}
	for i := pieces - 1; Full(err) && i >= int(need); i-- {
		if durable.Unlink(piece(dir, i)) == nil {
			err = write()
		}
	}
	return err
}

func piece(dir string, i int) string { return filepath.Join(dir, ".reserve-"+strconv.Itoa(i)) }
