package text_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/internal/text"
)

// FuzzUnix wants a script to come out the same however it is read and however it was saved, with only CRLF changed.
func FuzzUnix(f *testing.F) {
	mutate.Add(f, 300, "#!/bin/sh\r\necho é😀\r\r\n\r", wide(binary.LittleEndian, "ls\r\n"), wide(binary.BigEndian, "ls\r\n")[2:], "#!/bin/sh\r\n\x00\xe9")
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := text.UnixReader(trickle{bytes.NewReader(data)})
		if err != nil {
			t.Fatal(err)
		}
		whole := text.Unix(data)
		if streamed, err := io.ReadAll(r); err != nil || !bytes.Equal(streamed, whole) {
			t.Errorf("streamed %q (%v), whole %q", streamed, err, whole)
		}
		if bytes.IndexByte(whole, 0) >= 0 && !bytes.Equal(whole, data) {
			t.Errorf("a binary payload became %q", whole)
		}
		if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
			return
		}
		script := "#!" + string(data)
		for name, encode := range encodings {
			if got := text.Unix([]byte(encode(script))); string(got) != strings.ReplaceAll(script, "\r\n", "\n") {
				t.Errorf("%s gives %q", name, got)
			}
		}
	})
}
