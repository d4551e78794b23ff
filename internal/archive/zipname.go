package archive

import (
	"archive/zip"
	"encoding/binary"
	"hash/crc32"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// zipUnicodePath marks the extra field in which 7-Zip, WinZip and others repeat a name in UTF-8.
const zipUnicodePath = 0x7075

// zipName returns an entry's name in UTF-8.
func zipName(file *zip.File) string {
	if name, ok := unicodePath(file); ok {
		return name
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

func unicodePath(file *zip.File) (name string, ok bool) {
	field := extraField(file.Extra, zipUnicodePath)
	const nameStart = 5 // after a version, and the checksum of the name that it repeats
	if len(field) <= nameStart || binary.LittleEndian.Uint32(field[1:]) != crc32.ChecksumIEEE([]byte(file.Name)) {
		return "", false
	}
	return string(field[nameStart:]), utf8.Valid(field[nameStart:])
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
