package fetch

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
)

const peekTimeout = time.Minute

// Glimpse is what one look at a URL found.
type Glimpse struct {
	Body []byte
	ETag string
	// Date is when the server answered, and Modified when the content was written. Both are by the server's clock, or zero.
	Date, Modified time.Time
}

// Peek reads up to limit bytes of a URL, in one try, with the credential that a file there would get.
// It is for content that is never run: trustedSources does not apply, and no redirect is followed.
// The error is a *retry.Obstacle if it may pass.
func (f *Fetcher) Peek(ctx context.Context, rawURL string, limit int64) (Glimpse, error) {
	u, err := url.Parse(rawURL)
	if err != nil || !trust.IsWeb(u) {
		return Glimpse{}, failure.New(failure.SettingsInvalid, "Correct the URL.", "it is not a valid http or https URL")
	}
	ctx, cancel := context.WithTimeout(ctx, peekTimeout)
	defer cancel()
	source := f.newWebSource(u, f.credentialFor(u), refuseRedirect)
	s, err := source.open(ctx, request{})
	if err != nil {
		return Glimpse{}, err
	}
	defer s.body.Close()
	body, err := io.ReadAll(io.LimitReader(s.body, limit))
	if err != nil {
		return Glimpse{}, web.Unreachable(failure.DownloadFailed, "download "+source.display()+": it broke off", err)
	}
	glimpse := Glimpse{Body: body, ETag: s.etag}
	glimpse.Date, _ = http.ParseTime(s.header.Get("Date"))
	glimpse.Modified, _ = http.ParseTime(s.header.Get("Last-Modified"))
	return glimpse, nil
}

func refuseRedirect(*http.Request) error {
	return failure.New(failure.DownloadFailed, "Use the URL that holds the content itself.", "it redirects, and no redirect is followed")
}
