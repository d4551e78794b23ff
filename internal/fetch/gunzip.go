package fetch

import (
	"compress/gzip"
	"errors"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/web"
)

// maxGunzipped bounds what a few compressed bytes can make of the disk.
const maxGunzipped = 2 << 30

// gunzipped returns a stream's content with its Content-Encoding undone.
// Its size is not known, and no part of it can be asked for.
func (t *transfer) gunzipped(s *stream) *stream {
	content := &gunzipper{ReadCloser: s.body, display: t.display, limit: maxGunzipped, sizeKnown: s.total >= 0}
	return &stream{body: content, total: -1, etag: s.etag}
}

// gunzipper passes a broken connection on as such. Its other errors are final.
type gunzipper struct {
	io.ReadCloser
	display   string
	limit     int64
	sizeKnown bool // without a size, a connection that breaks looks like the end of the content

	content *gzip.Reader // nil until the first read
	size    int64
}

func (g *gunzipper) Read(p []byte) (n int, err error) {
	if g.content == nil {
		g.content, err = gzip.NewReader(g.ReadCloser)
	}
	if err == nil {
		n, err = g.content.Read(p)
	}
	g.size += int64(n)
	_, connectionBroke := errors.AsType[web.Broken](err)
	switch {
	case g.size > g.limit:
		return 0, failure.New(failure.DownloadFailed, "Store the file without a Content-Encoding.",
			"%s is larger than %s once gzip is undone", g.display, humanize.IBytes(uint64(g.limit)))
	case err == nil, errors.Is(err, io.EOF), connectionBroke:
		return n, err
	case errors.Is(err, io.ErrUnexpectedEOF) && !g.sizeKnown:
		return n, web.Broken{Cause: err}
	}
	return n, failure.New(failure.DownloadFailed, "Upload the file again, or remove its Content-Encoding.",
		"%s is served with Content-Encoding: gzip, which cannot be undone: %v", g.display, err)
}
