package fetch

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/failure"
)

func gzipped(text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	must(io.WriteString(writer, text))
	check(writer.Close())
	return packed.String()
}

// encoded serves bytes as storage serves a blob whose Content-Encoding is gzip.
func encoded(packed string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Content-Length", strconv.Itoa(len(packed)))
		content(packed)(w, r)
	}
}

func TestOnlyCustomScriptUndoesGzipThoughStepsShareItsCache(t *testing.T) {
	eachServer(t, func(b *bed, s *server) {
		packed, steps := gzipped("hello"), *b.settings
		s.answer(encoded(packed))
		b.wantContent(s.file("c/a"), packed)
		b.useCustomScript()
		b.wantContent(s.file("c/a"), "hello")
		b.wantContent(s.file("c/a"), "hello")
		*b.settings = steps
		b.wantContent(s.file("c/a"), packed)
		want(b, s.sent("If-None-Match"), "", "", etagOf(packed), "")

		b.useCustomScript()
		s.answer(content(packed))
		b.wantContent(s.file("c/a.gz"), packed)
	})
}

func TestAGzippedDownloadStartsOverAndTakesNoRanges(t *testing.T) {
	eachServer(t, func(b *bed, s *server) {
		b.useCustomScript()
		text := noise(1, rangedSize+1)
		whole := encoded(gzipped(text))
		s.answer(cut(20000, whole), whole)
		b.wantContent(s.file("c/a"), text)
		want(b, s.ranges(), "", "")
	})
}

func TestGzipThatCannotBeUndoneFailsAtOnce(t *testing.T) {
	packed := gzipped("hello")
	for _, damaged := range []string{"this is not compressed", packed[:len(packed)-2], packed[:len(packed)-1] + "x"} {
		b := newBed(t)
		b.useCustomScript()
		b.web.answer(encoded(damaged))
		_, err := b.get(b.web.file("a"))
		b.wantFailure(err, failure.DownloadFailed, "Content-Encoding: gzip", "Upload the file again")
		want(t, b.pauses)
	}
}

func TestGzipIsUndoneOnlyUpToItsLimit(t *testing.T) {
	for size, refused := range map[int]bool{1000: false, 1001: true} {
		body := io.NopCloser(strings.NewReader(gzipped(strings.Repeat("a", size))))
		_, err := io.ReadAll(&gunzipper{ReadCloser: body, limit: 1000})
		if failure.Has(err, failure.DownloadFailed) != refused {
			t.Errorf("%d bytes: got %v", size, err)
		}
	}
}
