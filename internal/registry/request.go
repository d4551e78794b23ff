package registry

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/fetch/trust"
	"github.com/afterboot/afterboot/internal/lazy"
)

const (
	stallTimeout = time.Minute
	maxRedirects = 10
)

var errStalled = errors.New("the server stopped sending")

// request is a GET for something in an image's repository.
type request struct {
	image  trust.Image
	path   string // such as manifests/latest
	header http.Header
	pinned bool // the answer will be checked against a digest
}

// get returns an answer of 200 or 206. It logs in when the registry asks, which renews an expired token too.
func (c *Client) get(ctx context.Context, r request) (*http.Response, error) {
	if err := c.config.Settings.Trust().CheckImage(r.image); err != nil {
		return nil, err
	}
	resp, err := c.send(ctx, r)
	if err == nil && resp.StatusCode == http.StatusUnauthorized && !strayed(resp.Request) {
		resp.Body.Close()
		if err = c.logIn(ctx, r.image, resp.Header); err == nil {
			resp, err = c.send(ctx, r)
		}
	}
	if err == nil {
		if err = transport.CheckError(resp, http.StatusOK, http.StatusPartialContent); err == nil {
			return resp, nil
		}
		resp.Body.Close()
	}
	if refused(err) {
		c.authorize(r.image, "") // a token has the rights of the moment when it was made
	}
	return nil, c.explain("pull "+r.image.String(), r.image.Host, err)
}

func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	base, err := c.sharedTransport()
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+apiHost(r.image.Host)+"/v2/"+r.image.Repository+"/"+r.path, nil)
	if err != nil {
		return nil, err
	}
	req.Header = r.header.Clone()
	if authorization := c.authorization(r.image); authorization != "" {
		req.Header.Set("Authorization", authorization)
	}
	client := http.Client{Transport: guard{next: base}, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		return c.checkRedirect(r, next, len(via))
	}}
	return client.Do(req)
}

func apiHost(host string) string {
	if host == "docker.io" {
		return "registry-1.docker.io"
	}
	return host
}

var manifestPath = lazy.Compile(`^/v2/(.+)/manifests/[^/]+$`)

// checkRedirect lets what a digest verifies come from anywhere. Only a trusted repository may say what a tag means.
func (c *Client) checkRedirect(r request, next *http.Request, count int) error {
	next.Header.Del("Referer") // it may hold a signature
	if count >= maxRedirects {
		return failure.New(failure.DownloadFailed, "Check the registry, and any proxy before it.", "the registry redirects without end")
	}
	if strayed(next) {
		next.Header.Del("Authorization") // net/http would keep it for a subdomain or another port
	}
	if r.pinned {
		return nil
	}
	if parts := manifestPath().FindStringSubmatch(next.URL.Path); parts != nil {
		host := r.image.Host // which for Docker Hub is not the one in the URL
		if strayed(next) {
			host = trust.RegistryHost(next.URL.Host)
		}
		// A digest in the repository's place would pass for a pin that nothing checks.
		if there, err := trust.ParseImage(host + "/" + parts[1]); err == nil && there.Digest == "" && c.config.Settings.Trust().CheckImage(there) == nil {
			return nil
		}
	}
	return failure.New(failure.UntrustedSource, "Pin the image with @sha256:, or add both repositories to trustedSources.",
		"the registry redirects to %s, which is not trusted", trust.Display(next.URL.String()))
}

// strayed reports whether redirects have led a request to another host.
func strayed(req *http.Request) bool {
	first := req
	for first.Response != nil {
		first = first.Response.Request
	}
	return trust.RegistryHost(first.URL.Host) != trust.RegistryHost(req.URL.Host)
}

// guard carries every request, the library's too, so that no rule depends on who made it.
type guard struct {
	next http.RoundTripper
	// secret says that the requests hold a credential, perhaps in a body that a redirect would send again.
	secret bool
	// acrOnly says that this credential is a managed identity's.
	acrOnly bool
}

// busyError is an answer that says to try again.
type busyError struct {
	status int
	wait   time.Duration
}

func (b busyError) Error() string { return "the server answered " + fetch.StatusText(b.status) }

func (g guard) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := g.check(req); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(req.Context())
	req = req.Clone(ctx)
	req.Header.Set("User-Agent", "afterboot")
	resp, err := g.next.RoundTrip(req)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	resp.Body = &watchedBody{resp.Body, cancel}
	if fetch.MayPass(resp.StatusCode) {
		resp.Body.Close()
		return nil, busyError{resp.StatusCode, fetch.PauseAsked(resp.Header)}
	}
	return resp, nil
}

func (g guard) check(req *http.Request) error {
	const advice = "Check the registry's configuration, and any proxy before it."
	switch to := trust.Display(req.URL.String()); {
	case req.URL.Scheme != "https":
		return failure.New(failure.UntrustedSource, advice, "the registry points to %s, which is not HTTPS", to)
	case g.secret && strayed(req):
		return failure.New(failure.UntrustedSource, advice, "the login is redirected to %s, and no credential follows to another host", to)
	case g.acrOnly && !trust.IsACR(req.URL.Host):
		return failure.New(failure.UntrustedSource, advice, "the registry wants the identity's token sent to %s, which is not Azure Container Registry", to)
	}
	return nil
}

// watchedBody ends a read that stalls.
type watchedBody struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	watchdog := time.AfterFunc(stallTimeout, func() { b.cancel(errStalled) })
	defer watchdog.Stop()
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
