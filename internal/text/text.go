// Package text shortens text, and undoes what editors and tools do to it: byte order marks, UTF-16, CRLF and base64.
package text

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ToUTF8 drops a byte order mark, and decodes UTF-16 that has one. Other bytes stay as they are.
func ToUTF8(data []byte) ([]byte, error) {
	marked := bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff})
	if marked && len(data)%2 != 0 {
		return nil, errors.New("cannot decode UTF-16: it ends in half a character")
	}
	decoded, _, err := transform.Bytes(decoder(), data)
	return decoded, err
}

// FromBase64 decodes standard base64, which may be broken into lines or indented.
func FromBase64(encoded string) (data []byte, ok bool) {
	data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(encoded), ""))
	return data, err == nil
}

// headSize holds a byte order mark and two characters of UTF-16.
const headSize = 6

// HasShebang reports whether a file that starts with head names its interpreter.
// Six bytes are enough to tell.
func HasShebang(head []byte) bool {
	decoded, _, err := transform.Bytes(decoder(), head[:min(len(head), headSize)])
	return err == nil && bytes.HasPrefix(decoded, []byte("#!"))
}

// Unix returns a script as UTF-8 with no byte order mark and with LF for CRLF. A script that holds
// a NUL is returned as it is: it carries a binary payload, which conversion would corrupt.
func Unix(data []byte) []byte {
	decoded, _, _ := transform.Bytes(decoder(), data) // it cannot fail on bytes in memory
	if bytes.IndexByte(decoded, 0) >= 0 {
		return data
	}
	return bytes.ReplaceAll(decoded, []byte("\r\n"), []byte("\n"))
}

// UnixReader is [Unix] for a script of any size. It reads r twice, so r must be at its start.
func UnixReader(r io.ReadSeeker) (io.Reader, error) {
	binary, err := hasNUL(transform.NewReader(r, decoder()))
	if err == nil {
		_, err = r.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the script: %w", err)
	}
	if binary {
		return r, nil
	}
	return transform.NewReader(r, transform.Chain(decoder(), lineFeeds{})), nil
}

// decoder turns text into UTF-8, as its byte order mark says.
func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

func hasNUL(decoded io.Reader) (bool, error) {
	buffered := bufio.NewReader(decoded)
	_, err := buffered.ReadSlice(0)
	for errors.Is(err, bufio.ErrBufferFull) {
		_, err = buffered.ReadSlice(0)
	}
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil, err
}

// lineFeeds drops each CR that stands before an LF.
type lineFeeds struct{ transform.NopResetter }

func (lineFeeds) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for ; read < len(src); read++ {
		if src[read] == '\r' {
			last := read == len(src)-1
			if last && !atEOF {
				return written, read, transform.ErrShortSrc
			}
			if !last && src[read+1] == '\n' {
				continue
			}
		}
		if written == len(dst) {
			return written, read, transform.ErrShortDst
		}
		dst[written] = src[read]
		written++
	}
	return written, read, nil
}
