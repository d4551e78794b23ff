package archive

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"io/fs"

	"github.com/afterboot/afterboot/internal/compression"
)

// maxPadding is more than any tar puts after its last entry.
const maxPadding = 16 << 20

// tarKinds leaves any other type special.
var tarKinds = map[byte]kind{
	tar.TypeReg: regular, tar.TypeCont: regular, tar.TypeGNUSparse: regular,
	tar.TypeDir: directory, tar.TypeSymlink: symlink, tar.TypeLink: hardLink,
	tar.TypeXGlobalHeader: comment, // git archive's note of the commit
}

func readTar(t *tree, content *io.SectionReader) error {
	stream, err := compression.NewReader(content)
	if err != nil {
		return err
	}
	defer stream.Close()
	buffered := bufio.NewReader(stream)
	// A bzip2 that is cut short can fail before its first byte, which says nothing of what it holds.
	if _, err := buffered.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err := addTarEntries(t, buffered); err != nil {
		return err
	}
	// The compression's checksum comes after the padding.
	if _, err := io.Copy(io.Discard, io.LimitReader(buffered, maxPadding)); !compression.IsTrailingData(err) {
		return err
	}
	return nil
}

func addTarEntries(t *tree, content io.Reader) error {
	reader := tar.NewReader(content)
	for first := true; ; first = false {
		header, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case first && (errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF)):
			return errFormat
		case err != nil:
			return err
		}
		e := entry{
			kind: tarKinds[header.Typeflag], name: header.Name, target: header.Linkname, content: reader,
			size: uint64(header.Size), mode: fs.FileMode(header.Mode).Perm(), modified: header.ModTime,
		}
		if err := t.add(e); err != nil {
			return err
		}
	}
}
