// Package archive writes downloaded content into a folder, unpacking tar, tar.gz and zip,
// such that no entry and no link leaves that folder.
package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/afterboot/afterboot/internal/failure"
)

// limits bound what one archive may expand to.
type limits struct {
	bytes   uint64
	entries int
	names   int // bytes of names and link targets, which are kept in memory
}

const (
	maxBytes   = 64 << 30
	maxEntries = 1_000_000
	maxNames   = 256 << 20
)

// spend counts one entry against the limit, before any of it is written.
func (used *limits) spend(limit limits, size uint64, names int) error {
	switch {
	case used.entries == limit.entries:
		return fmt.Errorf("it has more than %s entries", humanize.Comma(int64(limit.entries)))
	case size > limit.bytes-used.bytes:
		return fmt.Errorf("it expands to more than %s", humanize.IBytes(limit.bytes))
	case names > limit.names-used.names:
		return fmt.Errorf("the names of its entries come to more than %s", humanize.IBytes(uint64(limit.names)))
	}
	*used = limits{used.bytes + size, used.entries + 1, used.names + names}
	return nil
}

var errFormat = errors.New("it is not a tar, tar.gz or zip archive")

// Extract unpacks an archive over what the folder already holds. Its content tells its format;
// the name is for messages. A fault of the archive is a failure.ArchiveInvalid.
func (f *Folder) Extract(name string, content io.ReaderAt, size int64) error {
	return f.extract(name, io.NewSectionReader(content, 0, size), limits{maxBytes, maxEntries, maxNames})
}

func (f *Folder) extract(name string, content *io.SectionReader, limit limits) error {
	err := unpack(newTree(f, limit), content)
	_, isPath := errors.AsType[*fs.PathError](err)
	_, isLink := errors.AsType[*os.LinkError](err)
	obstacle, isInTheWay := errors.AsType[*failure.Error](err)
	switch {
	case err == nil:
		return nil
	case isInTheWay:
		return failure.New(obstacle.Code, obstacle.Advice, "cannot extract %s: %s", name, obstacle.Cause)
	case isPath || isLink: // the disk's fault
		return fmt.Errorf("cannot extract %s: %w", name, err)
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("it is cut short")
	}
	return failure.New(failure.ArchiveInvalid,
		"Upload a tar, tar.gz or zip archive of plain files, folders and relative links, or remove extract.",
		"cannot extract %s: %v", name, err)
}

func unpack(t *tree, content *io.SectionReader) error {
	head := make([]byte, 4)
	if _, err := content.ReadAt(head, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	var err error
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		err = readTarGzip(t, content)
	case bytes.Equal(head, []byte("PK\x03\x04")), bytes.Equal(head, []byte("PK\x05\x06")):
		err = readZip(t, content)
	default:
		err = readTar(t, content) // old tars have no signature
	}
	if err != nil {
		return err
	}
	return t.finish()
}
