// Package archive writes downloaded content into a folder, unpacking zip and tar, plain or compressed,
// such that nothing is written outside that folder or through a link.
package archive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/afterboot/afterboot/internal/compression"
	"github.com/afterboot/afterboot/internal/failure"
)

// Size is what an archive has expanded to, or the most that it may.
type Size struct {
	Bytes   uint64
	Entries int
	Names   int // bytes of names and link targets, which are kept in memory
}

const (
	maxBytes   = 64 << 30
	maxEntries = 1_000_000
	maxNames   = 256 << 20
)

// Spend counts one entry against the limit, before any of it is written.
func (used *Size) Spend(limit Size, size uint64, names int) error {
	switch {
	case used.Entries == limit.Entries:
		return fmt.Errorf("it has more than %s entries", humanize.Comma(int64(limit.Entries)))
	case size > limit.Bytes-used.Bytes:
		return fmt.Errorf("it expands to more than %s", humanize.IBytes(limit.Bytes))
	case names > limit.Names-used.Names:
		return fmt.Errorf("the names of its entries come to more than %s", humanize.IBytes(uint64(limit.Names)))
	}
	*used = Size{used.Bytes + size, used.Entries + 1, used.Names + names}
	return nil
}

var errFormat = errors.New("it is not a zip or tar archive")

// Extract unpacks an archive over what the folder already holds. Its content tells its format;
// the name is for messages. A fault of the archive is a failure.ArchiveInvalid.
func (f *Folder) Extract(name string, content io.ReaderAt, size int64) error {
	return f.extract(name, io.NewSectionReader(content, 0, size), Size{maxBytes, maxEntries, maxNames})
}

func (f *Folder) extract(name string, content *io.SectionReader, limit Size) error {
	err := unpack(newTree(f, limit), content)
	_, isPath := errors.AsType[*fs.PathError](err)
	_, isLink := errors.AsType[*os.LinkError](err)
	obstacle, isInTheWay := errors.AsType[*failure.Error](err)
	switch {
	case err == nil:
		return nil
	case isInTheWay:
		return failure.New(obstacle.Code, obstacle.Advice, "cannot extract %s: %s", name, obstacle)
	case isPath || isLink: // the disk's fault
		return fmt.Errorf("cannot extract %s: %w", name, err)
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("it is cut short")
	}
	return failure.New(failure.ArchiveInvalid,
		"Upload a zip, or a tar that is plain or compressed by gzip, bzip2, xz or zstd, of files, folders and links. Or remove extract.",
		"cannot extract %s: %v", name, err)
}

func unpack(t *tree, content *io.SectionReader) error {
	head, err := io.ReadAll(io.NewSectionReader(content, 0, compression.HeadSize))
	if err != nil {
		return err
	}
	read := readTar
	if compression.IsZip(head) {
		read = readZip
	}
	if err := read(t, content); err != nil {
		return err
	}
	return t.finish()
}
