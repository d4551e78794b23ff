package registry

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"

	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
)

// request is a GET for something in an image's repository.
// It carries all that this takes, the library's logins too, so that no rule depends on who asks.
type request struct {
	client *Client
	image  trust.Image
	url    *url.URL
	pinned bool // the answer will be checked against a digest
}

// Blob implements fetch.Registry. The content may come from wherever the registry points.
func (c *Client) Blob(ctx context.Context, image trust.Image, sha256, byteRange string) (*http.Response, error) {
	header := http.Header{}
	if byteRange != "" {
		header.Set("Range", byteRange)
	}
	// Only the first of a layer's ranges need count against the registry's rate limit.
	if place, known := c.places.Load(sha256); known {
		req := &http.Request{URL: place.(*url.URL), Header: header}
		resp, err := c.config.Web.RoundTrip(req.WithContext(ctx))
		if err == nil && web.HoldsContent(resp) {
			return resp, nil
		}
	}
	resp, err := c.get(ctx, image, "blobs/sha256:"+sha256, header, true)
	if err == nil && resp.Request.Response != nil && resp.Request.Header.Get("Authorization") == "" {
		c.places.Store(sha256, resp.Request.URL)
	}
	return resp, err
}

// get returns an answer of 200 or 206. It logs in when the registry asks, which renews an expired token too.
func (c *Client) get(ctx context.Context, image trust.Image, path string, header http.Header, pinned bool) (*http.Response, error) {
	if err := c.config.Settings.Trust().CheckImage(image); err != nil {
		return nil, err
	}
	host := registry.Reference{Registry: image.Host}.Host() // Docker Hub has another than its name
	r := request{c, image, &url.URL{Scheme: "https", Host: host, Path: "/v2/" + image.Repository + "/" + path}, pinned}
	client := auth.Client{
		Client:     c.config.Web.Following(r.checkRedirect),
		Credential: func(ctx context.Context, _ string) (auth.Credential, error) { return c.credential(ctx, image.Host) },
		Cache:      *c.tokens.Load(),
		ClientID:   web.UserAgent,
		// The library would look the token server up in DNS, past the proxy. RoundTrip insists on HTTPS instead.
		BlockedRealmPrefixes: []netip.Prefix{},
	}
	client.Client.Transport = r
	req := &http.Request{Method: http.MethodGet, URL: r.url, Host: r.url.Host, Header: header}
	resp, err := client.Do(req.WithContext(auth.WithScopes(ctx, auth.ScopeRepository(image.Repository, auth.ActionPull))))
	if err == nil && !web.HoldsContent(resp) {
		err = refusalIn(resp)
	}
	if err != nil {
		return nil, c.explain("pull "+image.String(), image.Host, err)
	}
	return resp, nil
}

var manifestPath = lazy.Compile(`^/v2/(.+)/manifests/[^/]+$`)

// checkRedirect lets what a digest verifies come from anywhere. Only a trusted repository may say what a tag means.
func (r request) checkRedirect(next *http.Request) error {
	if r.pinned || r.isLogin(next) {
		return nil
	}
	if parts := manifestPath().FindStringSubmatch(next.URL.Path); parts != nil {
		host := r.image.Host // which for Docker Hub is not the one in the URL
		if strayed(next) {
			host = trust.RegistryHost(next.URL.Host)
		}
		// A digest in the repository's place would pass for a pin that nothing checks.
		if there, err := trust.ParseImage(host + "/" + parts[1]); err == nil && there.Digest == "" && r.client.config.Settings.Trust().CheckImage(there) == nil {
			return nil
		}
	}
	return failure.New(failure.UntrustedSource, "Pin the image with @sha256:, or add both repositories to trustedSources.",
		"the registry redirects to %s, which is not trusted", trust.Display(next.URL.String()))
}

// first returns the request that redirects have led to this one.
func first(req *http.Request) *http.Request {
	for req.Response != nil {
		req = req.Response.Request
	}
	return req
}

// strayed reports whether redirects have led a request to another host.
func strayed(req *http.Request) bool { return !sameHost(first(req).URL, req.URL) }

func sameHost(a, b *url.URL) bool { return trust.RegistryHost(a.Host) == trust.RegistryHost(b.Host) }

// isLogin reports whether a request is for anything but the content.
func (r request) isLogin(req *http.Request) bool { return first(req).URL.String() != r.url.String() }

const configurationAdvice = "Check the registry's configuration, and any proxy before it."

func (r request) RoundTrip(req *http.Request) (*http.Response, error) {
	switch to := trust.Display(req.URL.String()); {
	case req.URL.Scheme != "https":
		return nil, failure.New(failure.UntrustedSource, configurationAdvice, "the registry points to %s, which is not HTTPS", to)
	case r.isLogin(req) && r.client.identityFor(r.image.Host) != nil && !trust.IsACR(req.URL.Host):
		return nil, failure.New(failure.UntrustedSource, configurationAdvice,
			"the registry wants the identity's token sent to %s, which is not Azure Container Registry", to)
	}
	resp, err := r.client.config.Web.RoundTrip(req)
	if err != nil || !r.isLogin(req) || resp.StatusCode == http.StatusOK {
		return resp, err
	}
	hasCredential := req.Method == http.MethodPost || req.Header.Get("Authorization") != ""
	if to, err := resp.Location(); err == nil && (sameHost(to, req.URL) || !hasCredential) {
		return resp, nil
	}
	return nil, refusalIn(resp)
}
