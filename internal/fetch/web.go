package fetch

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch/trust"
)

const (
	userAgent    = "afterboot"
	maxRedirects = 10
	maxErrorSize = 64 << 10
)

// credential is what a request is authorized by.
type credential int

const (
	anonymous credential = iota
	sas
	accountKey
	managedIdentity
)

// webSource is a URL, on blob storage or on any other server.
type webSource struct {
	fetcher    *Fetcher
	policy     trust.Policy
	url        *url.URL
	pinned     bool
	credential credential
	direct     bool // follow no redirect
}

func (w *webSource) display() string { return trust.Display(w.url.String()) }

func (w *webSource) open(ctx context.Context, r request) (*stream, error) {
	send := w.get
	if w.policy.IsBlob(w.url) {
		send = w.getBlob
	}
	if w.credential == managedIdentity {
		go func() { _, _ = w.fetcher.sharedTransport() }() // the authorities load while the token is awaited
	}
	resp, err := send(ctx, r)
	if err != nil {
		return nil, Unreachable(failure.DownloadFailed, "download "+w.display(), err)
	}
	s, err := w.accept(resp, r)
	if err != nil {
		_ = resp.Body.Close()
	}
	return s, err
}

func (w *webSource) get(ctx context.Context, r request) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, w.url.String(), nil)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = strings.ReplaceAll(req.URL.RawQuery, " ", "%20") // net/http would let it end the request's target
	req.Header.Set("User-Agent", userAgent)
	if r.ifMatch != "" {
		wanted := fmt.Sprintf("bytes=%d-", r.offset)
		if r.length > 0 {
			wanted += strconv.FormatInt(r.offset+r.length-1, 10)
		}
		req.Header.Set("Range", wanted)
		req.Header.Set("If-Match", r.ifMatch)
	}
	if r.unless != "" {
		req.Header.Set("If-None-Match", r.unless)
	}
	return w.Do(req)
}

// Do sends a request and follows the redirects that are allowed. It is the SDK's transport too.
func (w *webSource) Do(req *http.Request) (*http.Response, error) {
	transport, err := w.fetcher.sharedTransport()
	if err != nil {
		return nil, err
	}
	resp, err := (&http.Client{Transport: transport, CheckRedirect: w.checkRedirect}).Do(req)
	if renewed := w.fetcher.renewTransport(transport, err); renewed != nil && req.Body == nil {
		resp, err = (&http.Client{Transport: renewed, CheckRedirect: w.checkRedirect}).Do(req)
	}
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent {
		// The SDK reads the whole of an error's body into memory.
		resp.Body = struct {
			io.Reader
			io.Closer
		}{io.LimitReader(resp.Body, maxErrorSize), resp.Body}
	}
	return resp, nil
}

func (w *webSource) checkRedirect(req *http.Request, via []*http.Request) error {
	if via[0].Method == http.MethodPut {
		return http.ErrUseLastResponse
	}
	if w.direct {
		return failure.New(failure.DownloadFailed, "Use the URL that holds the content itself.", "it redirects, and no redirect is followed")
	}
	if len(via) > maxRedirects {
		return failure.New(failure.DownloadFailed, "Use the URL that holds the file itself.",
			"it redirects more than %d times", maxRedirects)
	}
	// Go would keep credentials within a domain, and put the last URL, SAS and all, in Referer.
	req.Header.Del("Authorization")
	req.Header.Del("Referer")
	req.URL.User = nil
	return w.policy.CheckRedirect(req.URL, w.pinned)
}

func (w *webSource) accept(resp *http.Response, r request) (*stream, error) {
	s := &stream{body: resp.Body, total: resp.ContentLength, etag: resp.Header.Get("ETag"), ranges: resp.Header.Get("Accept-Ranges") == "bytes"}
	s.gzipped = strings.EqualFold(resp.Header.Get("Content-Encoding"), "gzip")
	s.date, _ = http.ParseTime(resp.Header.Get("Date"))
	s.modified, _ = http.ParseTime(resp.Header.Get("Last-Modified"))
	switch status := resp.StatusCode; {
	case status == http.StatusOK:
		return s, nil
	case status == http.StatusNotModified && r.unless != "":
		return nil, errNotModified
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable:
		return nil, throttled{w.explain(resp)}
	case r.ifMatch == "":
	case status == http.StatusPartialContent:
		var last int64
		_, err := fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &s.offset, &last, &s.total)
		// The ETag is compared here because some servers ignore If-Match.
		if err != nil || s.offset != r.offset || s.etag != r.ifMatch {
			return nil, errCannotResume
		}
		return s, nil
	case status == http.StatusPreconditionFailed, status == http.StatusRequestedRangeNotSatisfiable:
		return nil, errCannotResume
	}
	return nil, w.explain(resp)
}
