package extract

import (
	"archive/tar"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/afterboot/afterboot/internal/archive"
)

// What all the layers of one image may expand to, if files are copied out of it.
const (
	maxBytes   = 256 << 30
	maxEntries = 2_000_000
	maxNames   = 512 << 20 // bytes of names and link targets
	maxPath    = 4095
	maxDepth   = 128
)

// ErrTooLarge marks an image that expands past a limit.
var ErrTooLarge = errors.New("the image is past a limit")

// expansion is what the layers have come to so far.
type expansion archive.Size

// add counts an entry before its content is read.
func (e *expansion) add(header *tar.Header) error {
	limit := archive.Size{Bytes: maxBytes, Entries: maxEntries, Names: maxNames}
	size := uint64(max(header.Size, 0)) // a header without content may say anything
	if err := (*archive.Size)(e).Spend(limit, size, len(header.Name)+len(header.Linkname)); err != nil {
		return fmt.Errorf("%w: %w", ErrTooLarge, err)
	}
	if max(len(header.Name), len(header.Linkname)) > maxPath || strings.Count(path.Clean(header.Name), "/") > maxDepth {
		return fmt.Errorf("%w: entry %.200q has a path of more than %d bytes or %d folders", ErrTooLarge, header.Name, maxPath, maxDepth)
	}
	return nil
}
