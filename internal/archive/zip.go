package archive

import (
	"archive/zip"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/afterboot/afterboot/internal/compression"
)

// From the zip format's specification.
const (
	zipEncrypted   = 1 << 0
	zipMadeOnUnix  = 3
	zipMadeOnMacOS = 19
	zipBzip2       = 12
	zipZstd        = 93
	zipXZ          = 95
)

func readZip(t *tree, content *io.SectionReader) error {
	reader, err := zip.NewReader(content, content.Size())
	if errors.Is(err, zip.ErrFormat) {
		return errors.New("it is cut short or damaged")
	} else if err != nil {
		return err
	}
	for _, method := range []uint16{zipBzip2, zipZstd, zipXZ} {
		reader.RegisterDecompressor(method, decompressEntry)
	}
	var declared Size // a zip lists its entries, so one that is too large is refused with nothing written
	for _, file := range reader.File {
		if err := declared.Spend(t.limit, file.UncompressedSize64, len(file.Name)); err != nil {
			return err
		}
	}
	for _, file := range reader.File {
		if err := addZipFile(t, file); err != nil {
			return err
		}
	}
	return nil
}

func decompressEntry(compressed io.Reader) io.ReadCloser {
	content, err := compression.NewReader(compressed)
	if err != nil {
		failed, cause := io.Pipe() // archive/zip lets a decompressor return no error
		cause.CloseWithError(err)
		return failed
	}
	return content
}

func addZipFile(t *tree, file *zip.File) error {
	if file.Flags&zipEncrypted != 0 {
		return fmt.Errorf("entry %.200q is encrypted", file.Name)
	}
	content, err := file.Open() // which holds the entry to its declared size
	if errors.Is(err, zip.ErrAlgorithm) {
		return fmt.Errorf("entry %.200q is compressed by method %d, not by Deflate, bzip2, xz or zstd", file.Name, file.Method)
	} else if err != nil {
		return err
	}
	defer content.Close()

	mode := file.Mode()
	e := entry{name: zipName(file), content: content, size: file.UncompressedSize64, mode: mode.Perm(), modified: file.Modified}
	if !hasUnixMode(file) {
		e.name = strings.ReplaceAll(e.name, `\`, "/") // as Windows PowerShell 5 writes them
		e.mode = downloadMode
		e.hasNoMode = true
	}
	switch {
	case mode.IsDir(), strings.HasSuffix(e.name, "/"):
		e.kind = directory
	case mode.IsRegular():
		e.kind = regular
	case mode.Type() == fs.ModeSymlink:
		target, err := io.ReadAll(io.LimitReader(content, maxPath+1))
		if err != nil {
			return err
		}
		e.kind = symlink
		e.target = zipText(string(target))
	}
	return t.add(e)
}

func hasUnixMode(file *zip.File) bool {
	system := file.CreatorVersion >> 8
	return (system == zipMadeOnUnix || system == zipMadeOnMacOS) && file.ExternalAttrs>>16 != 0
}

// zipUnicodePath marks the extra field in which 7-Zip, WinZip and others repeat a name in UTF-8.
const zipUnicodePath = 0x7075

// zipName returns an entry's name in UTF-8.
func zipName(file *zip.File) string {
	field := extraField(file.Extra, zipUnicodePath)
	const nameStart = 5 // after a version, and the checksum of the name that it repeats
	repeatsName := len(field) > nameStart && binary.LittleEndian.Uint32(field[1:]) == crc32.ChecksumIEEE([]byte(file.Name))
	if repeatsName && utf8.Valid(field[nameStart:]) {
		return string(field[nameStart:])
	}
	return zipText(file.Name)
}

// zipText decodes code page 437, which the format prescribes where it does not say UTF-8.
// That flag is no guide, since macOS and others write UTF-8 without it.
func zipText(raw string) string {
	if utf8.ValidString(raw) {
		return raw
	}
	decoded, _ := charmap.CodePage437.NewDecoder().String(raw) // every byte has a character
	return decoded
}

// extraField returns the content of a field, or nil. Each starts with its id and its size.
func extraField(fields []byte, id uint16) []byte {
	const headerSize = 4
	for len(fields) >= headerSize {
		end := headerSize + int(binary.LittleEndian.Uint16(fields[2:]))
		if end > len(fields) {
			return nil
		}
		if binary.LittleEndian.Uint16(fields) == id {
			return fields[headerSize:end]
		}
		fields = fields[end:]
	}
	return nil
}
