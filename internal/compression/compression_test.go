package compression

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"testing"
)

func readAll(data []byte) ([]byte, error) {
	r, err := NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func TestAPlainTarIsLeftAloneWhateverItsFirstName(t *testing.T) {
	for _, name := range []string{"BZh9", "XGBoost", "PKGBUILD", "MZ", "%PDF-"} {
		var packed bytes.Buffer
		if err := tar.NewWriter(&packed).WriteHeader(&tar.Header{Name: name}); err != nil {
			t.Fatal(err)
		}
		if got, err := readAll(packed.Bytes()); err != nil || !bytes.Equal(got, packed.Bytes()) || IsZip(got) {
			t.Errorf("%s: got %.20q, %v", name, got, err)
		}
	}
}

func TestAWindowOverTheLimitIsRefused(t *testing.T) {
	checked := func(part string) string {
		return string(binary.LittleEndian.AppendUint32([]byte(part), crc32.ChecksumIEEE([]byte(part))))
	}
	for name, start := range map[string]string{ // each asks for 256 MiB
		"zstd": "\x28\xb5\x2f\xfd\x00\x90\x01\x00\x00",
		"xz":   "\xfd7zXZ\x00" + checked("\x00\x01") + checked("\x02\x00\x21\x01\x20\x00\x00\x00"),
	} {
		if _, err := readAll([]byte(start)); !errors.Is(err, errWindow) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
