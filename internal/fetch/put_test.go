package fetch

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
)

func TestARefusedUploadSaysWhatItTakesToWrite(t *testing.T) {
	for _, c := range []struct {
		query   string
		status  int
		mayPass bool
		code    failure.Code
		phrase  string
	}{
		{"", 403, true, failure.AccessDenied, "Storage Blob Data Contributor"},
		{"?sig=SECRET", 403, false, failure.AccessDenied, "SAS with write permission"},
		{"?sig=SECRET", 404, false, failure.UploadFailed, "Create the container"},
		{"?sig=SECRET", 409, false, failure.UploadFailed, "block blobs"},
		{"?sig=SECRET", 503, true, failure.UploadFailed, "503"},
		{"", 307, false, failure.UploadFailed, "307"},
	} {
		b := newBed(t)
		b.blobs.answer(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", b.web.URL)
			w.WriteHeader(c.status)
		})
		b.web.answer(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
		err := b.fetcher().PutText(t.Context(), must(url.Parse(b.blobs.URL+"/acct/logs/a.log"+c.query)), strings.NewReader("text"))
		if b.wantFailure(err, c.code, c.phrase); retry.MayPass(err) != c.mayPass || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%+v: got %#v", c, err)
		}
	}
}
