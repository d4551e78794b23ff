package archive

import (
	"archive/zip"
	"encoding/binary"
	"hash/crc32"
	"testing"
)

func TestZipNamesAreDecoded(t *testing.T) {
	repeated := func(of, name string) []byte {
		field := []byte{0xff, 0xff, 1, 0, 0, 0x75, 0x70, byte(5 + len(name)), 0, 1} // after a field of another kind
		return append(binary.LittleEndian.AppendUint32(field, crc32.ChecksumIEEE([]byte(of))), name...)
	}
	for _, c := range []struct {
		raw   string
		extra []byte
		want  string
	}{
		{"caf\x82.conf", nil, "café.conf"},
		{"café.conf", nil, "café.conf"},
		{"\xa4\xa0", repeated("\xa4\xa0", "да"), "да"},
		{"renamed", repeated("\xa4\xa0", "да"), "renamed"},
	} {
		data := zipWith(func(h *zip.FileHeader, _ item) {
			h.NonUTF8 = true
			h.Extra = c.extra
		}, file(c.raw, 0, ""))
		wantListing(t, newFolder(t), data, map[string]string{c.want: "-rwxr-xr-x "})
	}
}
