// Package extract copies files and folders out of an image's layers onto the host.
//
// Open lists the layers, Select works out what a path holds once they are stacked, and a Batch
// writes that beside its destination and then renames it into place. Memory grows with the number
// of files selected and not with their size, nor, unless long chains of links lead out of them, with the rest of the image.
package extract

import (
	"archive/tar"
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/afterboot/afterboot/internal/archive"
	"github.com/afterboot/afterboot/internal/compression"
	"github.com/afterboot/afterboot/internal/step"
)

const bufferSize = 256 << 10

// ErrDamaged marks a layer that is not a tar archive, plain or compressed.
var ErrDamaged = errors.New("a layer cannot be unpacked")

// Image is a stack of layers.
type Image struct {
	layers []string // their files, lowest first
	layout Layout
	used   archive.Size // what they have expanded to so far

	scope     *scope
	root      *node // what the layers come to within the scope, unless stale
	stale     bool
	stackings int
}

// position is where an entry is in an image.
type position struct{ Layer, Index int }

// entry is what matters of a tar header.
type entry struct {
	At     position
	Path   string // clean and absolute, so that no ".." leaves the image
	Type   byte
	Target string // of a link
	Mode   fs.FileMode
}

// Open reads each layer once, and lists its entries in a file beside it.
func Open(ctx context.Context, layers []string, layout Layout) (*Image, error) {
	image := &Image{layers: layers, layout: layout, scope: &scope{children: map[string]*scope{}}, root: newFolder(""), stale: true}
	for i := range layers {
		if err := image.list(ctx, i); err != nil {
			return nil, err
		}
	}
	return image, nil
}

func (im *Image) listPath(layer int) string {
	return fmt.Sprintf("%s.%d.list", im.layers[layer], layer)
}

func (im *Image) list(ctx context.Context, layer int) error {
	file, err := os.Create(im.listPath(layer))
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	encoder := gob.NewEncoder(buffered)
	err = im.read(ctx, layer, func(at position, header *tar.Header, _ io.Reader) (bool, error) {
		if err := im.count(header); err != nil || header.Typeflag == tar.TypeXGlobalHeader {
			return true, err
		}
		if e, isAmongFiles := im.layout.entryOf(at, header); isAmongFiles {
			return true, encoder.Encode(e)
		}
		return true, nil
	})
	return errors.Join(err, buffered.Flush(), file.Close())
}

// modeOf drops a set-id bit that stood for another user or group, since every file is root's on the host.
func modeOf(header *tar.Header) fs.FileMode {
	keep := fs.ModePerm | fs.ModeSticky
	if header.Uid == 0 {
		keep |= fs.ModeSetuid
	}
	if header.Gid == 0 {
		keep |= fs.ModeSetgid
	}
	return hostMode(header.FileInfo().Mode() & keep)
}

// entries calls visit with each entry that Open listed for a layer.
func (im *Image) entries(ctx context.Context, layer int, visit func(entry)) error {
	file, err := os.Open(im.listPath(layer))
	if err != nil {
		return err
	}
	defer file.Close()
	decoder := gob.NewDecoder(step.Until(ctx, file))
	for {
		var e entry
		if err := decoder.Decode(&e); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		visit(e)
	}
}

// read calls visit with each of a layer's entries and its content, for as long as it asks for more.
func (im *Image) read(ctx context.Context, layer int, visit func(position, *tar.Header, io.Reader) (more bool, err error)) error {
	file, err := os.Open(im.layers[layer])
	if err != nil {
		return err
	}
	defer file.Close()
	// By the content, as runtimes do: media types are often wrong.
	stream, err := compression.NewReader(bufio.NewReaderSize(step.Until(ctx, file), bufferSize))
	if err != nil {
		return damaged(ctx, err)
	}
	defer stream.Close()
	archive := tar.NewReader(stream)
	for index := 0; ; index++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return damaged(ctx, err)
		}
		if more, err := visit(position{layer, index}, header, archive); !more || err != nil {
			return err
		}
	}
}

func damaged(ctx context.Context, err error) error {
	if _, fromDisk := errors.AsType[*fs.PathError](err); fromDisk || ctx.Err() != nil {
		return err
	}
	return fmt.Errorf("%w: %w", ErrDamaged, err)
}

// segments splits a path. The root has none.
func segments(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return r == '/' })
}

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

// count holds an entry against the limits, before its content is read.
func (im *Image) count(header *tar.Header) error {
	limit := archive.Size{Bytes: maxBytes, Entries: maxEntries, Names: maxNames}
	size := uint64(max(header.Size, 0)) // a header without content may say anything
	if err := im.used.Spend(limit, size, len(header.Name)+len(header.Linkname)); err != nil {
		return fmt.Errorf("%w: %w", ErrTooLarge, err)
	}
	if max(len(header.Name), len(header.Linkname)) > maxPath || strings.Count(path.Clean(header.Name), "/") > maxDepth {
		return fmt.Errorf("%w: entry %.200q has a path of more than %d bytes or %d folders", ErrTooLarge, header.Name, maxPath, maxDepth)
	}
	return nil
}
