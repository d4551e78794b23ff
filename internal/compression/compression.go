// Package compression tells a format by its content, and undoes gzip, bzip2, xz and zstd in bounded memory.
package compression

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"

	"github.com/gabriel-vasile/mimetype"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
)

const (
	// HeadSize is how much of the content tells its format. A tar's first header has this size.
	HeadSize = 512

	bufferSize = 64 << 10
	// maxWindow is the most that zstd itself grants a stream unless it is told otherwise, and twice what `xz -9` needs.
	maxWindow = 128 << 20
)

var (
	errWindow = fmt.Errorf("it was compressed with a window of more than %d MiB", maxWindow>>20)
	errFilter = errors.New("it was compressed with a filter that Afterboot lacks, such as that of xz --arm64 or --riscv")
)

// mediaType returns the general type of content that starts with head, such as a zip's for a jar.
func mediaType(head []byte) string {
	detected := mimetype.Detect(head[:min(len(head), HeadSize)])
	for detected.Parent() != nil && detected.Parent().Parent() != nil {
		detected = detected.Parent()
	}
	return detected.String()
}

// IsZip reports whether content that starts with head is a zip.
func IsZip(head []byte) bool { return mediaType(head) == "application/zip" }

// IsCompressed reports whether NewReader has anything to undo.
func IsCompressed(head []byte) bool { return decoders[mediaType(head)] != nil }

var decoders = map[string]func(io.Reader) (io.ReadCloser, error){
	"application/gzip": func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) },
	"application/x-bzip2": func(r io.Reader) (io.ReadCloser, error) { //nolint:unparam // the map's type has the error
		return io.NopCloser(bzip2.NewReader(r)), nil
	},
	"application/x-xz": func(r io.Reader) (io.ReadCloser, error) {
		decoder, err := xz.NewReader(r, maxWindow)
		return io.NopCloser(decoder), err
	},
	"application/zstd": func(r io.Reader) (io.ReadCloser, error) {
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	},
}

// NewReader returns the content with its compression undone, or as it is if it has none.
// How much that comes to is for the caller to limit.
func NewReader(content io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(content, bufferSize)
	head, err := buffered.Peek(HeadSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	newDecoder, isCompressed := decoders[mediaType(head)]
	if !isCompressed {
		return io.NopCloser(buffered), nil
	}
	decoder, err := newDecoder(buffered)
	if err != nil {
		return nil, plainError(err)
	}
	return reader{decoder}, nil
}

// reader gives every decoder's errors the same words.
type reader struct{ io.ReadCloser }

func (r reader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	return n, plainError(err)
}

func plainError(err error) error {
	switch {
	case errors.Is(err, xz.ErrMemlimit), errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return errWindow
	case errors.Is(err, xz.ErrOptions):
		return errFilter
	case errors.Is(err, xz.ErrBuf):
		return io.ErrUnexpectedEOF
	}
	return err
}

// IsTrailingData reports whether a reader failed only at what follows a whole stream,
// such as the zeros with which some tars fill their last block.
func IsTrailingData(err error) bool {
	return errors.Is(err, gzip.ErrHeader) ||
		errors.Is(err, zstd.ErrMagicMismatch) ||
		errors.Is(err, xz.ErrFormat) ||
		errors.Is(err, bzip2.StructuralError("bad magic value in continuation file"))
}
