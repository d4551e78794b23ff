package fetch

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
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
	credential credential
	redirects  web.RedirectRule
}

func (f *Fetcher) newWebSource(u *url.URL, c credential, redirects web.RedirectRule) *webSource {
	return &webSource{fetcher: f, policy: f.config.Settings.Trust(), url: u, credential: c, redirects: redirects}
}

func (w *webSource) display() string { return trust.Display(w.url.String()) }

func (w *webSource) open(ctx context.Context, r request) (*stream, error) {
	send := w.get
	if w.policy.IsBlob(w.url) {
		send = w.getBlob
	}
	if w.credential == managedIdentity {
		go w.fetcher.config.Web.Prepare() // while the token is awaited
	}
	resp, err := send(ctx, r)
	if err != nil {
		return nil, web.Unreachable(failure.DownloadFailed, "download "+w.display(), err)
	}
	switch status := resp.StatusCode; {
	case status == http.StatusOK:
		return streamOf(resp, r)
	case status == http.StatusNotModified && r.unless != "":
		return nil, errNotModified
	case status == http.StatusPartialContent && r.ifMatch != "" && resp.Header.Get("ETag") == r.ifMatch: // some servers ignore If-Match
		return streamOf(resp, r)
	}
	_ = resp.Body.Close()
	unresumable := []int{http.StatusPartialContent, http.StatusPreconditionFailed, http.StatusRequestedRangeNotSatisfiable}
	if r.ifMatch != "" && slices.Contains(unresumable, resp.StatusCode) {
		return nil, errCannotResume
	}
	return nil, w.explain(resp)
}

func (w *webSource) get(ctx context.Context, r request) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, w.url.String(), nil)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = strings.ReplaceAll(req.URL.RawQuery, " ", "%20") // net/http would let it end the request's target
	if r.ifMatch != "" {
		req.Header.Set("Range", r.byteRange())
		req.Header.Set("If-Match", r.ifMatch)
	}
	if r.unless != "" {
		req.Header.Set("If-None-Match", r.unless)
	}
	return w.client().Do(req)
}

func (w *webSource) client() *http.Client { return w.fetcher.config.Web.Following(w.redirects) }
