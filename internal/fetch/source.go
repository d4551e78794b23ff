package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/settings"
)

// source is where one file comes from.
type source interface {
	// open makes one attempt. Its error is errNotModified, errCannotResume, an *retry.Obstacle,
	// or else final and fit to show.
	open(context.Context, request) (*stream, error)
}

// request says which part of which version is wanted. The zero value asks for the whole file.
type request struct {
	offset  int64
	length  int64  // 0 is all the rest; a source may give more
	ifMatch string // set if a part is wanted
	unless  string // an ETag whose content is at hand
}

// byteRange is the value of a Range header, or empty for the whole file.
func (r request) byteRange() string {
	switch {
	case r.ifMatch == "":
		return ""
	case r.length == 0:
		return fmt.Sprintf("bytes=%d-", r.offset)
	}
	return fmt.Sprintf("bytes=%d-%d", r.offset, r.offset+r.length-1)
}

// stream is a file from offset on. That is 0 if the source ignored the request's.
type stream struct {
	body   io.ReadCloser
	offset int64
	total  int64 // the whole file's size, or -1
	etag   string
	ranges bool // it is to be fetched as ranges, which outlast a reboot
	header http.Header
}

// streamOf reads the headers of an answer of 200 or 206. With an error it closes the body.
func streamOf(resp *http.Response, r request) (*stream, error) {
	s := &stream{
		body: resp.Body, total: resp.ContentLength, etag: resp.Header.Get("ETag"), header: resp.Header,
		ranges: resp.Header.Get("Accept-Ranges") == "bytes" && resp.ContentLength >= rangedSize,
	}
	if resp.StatusCode == http.StatusOK || r.ifMatch == "" {
		return s, nil
	}
	var last int64
	_, err := fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &s.offset, &last, &s.total)
	if err != nil || s.offset != r.offset {
		_ = resp.Body.Close()
		return nil, errCannotResume
	}
	return s, nil
}

var (
	errNotModified  = errors.New("the file has not changed")
	errCannotResume = errors.New("the rest of the file is no longer available")
)

// sourceOf applies the trust rules to a file and picks its credential. It does no I/O.
func (f *Fetcher) sourceOf(file settings.File) (source, error) {
	if _, ok := file.Artifact(); ok {
		image, err := f.artifactOf(file)
		return layerSource{f.config.Registry, image, file.SHA256}, err
	}
	u, err := url.Parse(file.URI)
	if err != nil || !trust.IsWeb(u) {
		return nil, failure.New(failure.SettingsInvalid, "Correct the file's URL.",
			"the URL of %q is not a valid http or https URL", file.Name)
	}
	s, pinned := f.config.Settings, file.SHA256 != ""
	policy := s.Trust()
	if err := policy.Check(u, pinned); err != nil {
		return nil, err
	}
	redirects := func(next *http.Request) error {
		next.Header.Del("Authorization") // even on the same host
		return policy.CheckRedirect(next.URL, pinned)
	}
	with := func(u *url.URL, c credential) *webSource { return f.newWebSource(u, c, redirects) }
	if s.IsCustomScript() {
		// Custom Script reads with the key whatever else the URL says, so a stale SAS does no harm.
		bare := &url.URL{Scheme: "https", Host: u.Host, Path: u.Path, RawPath: u.RawPath}
		if policy.InAccount(bare) {
			return with(bare, accountKey), nil
		}
	}
	if c := f.credentialFor(u); c != managedIdentity {
		return with(u, c), nil
	}
	vouchedFor := pinned || (file.Anonymous && len(policy.Sources) > 0)
	if vouchedFor || s.IsCustomScript() {
		return &fallback{withIdentity: with(u, managedIdentity), anonymous: with(u, anonymous)}, nil
	}
	return &fallback{withIdentity: with(u, managedIdentity)}, nil
}

func (f *Fetcher) credentialFor(u *url.URL) credential {
	switch policy := f.config.Settings.Trust(); {
	case trust.HasSAS(u):
		return sas
	case policy.InAccount(u):
		return accountKey
	case policy.IsBlob(u) && f.identity != nil:
		return managedIdentity
	}
	return anonymous
}

func isObstacle(err error) bool {
	_, ok := errors.AsType[*retry.Obstacle](err)
	return ok
}

// codeOf returns the code of a failure or an obstacle, and 0 for anything else.
func codeOf(err error) failure.Code {
	if f, ok := errors.AsType[*failure.Error](err); ok {
		return f.Code
	}
	return 0
}
