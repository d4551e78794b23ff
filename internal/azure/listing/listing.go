// Package listing reads the entries of a fleet from blob storage, on any system. It only lists, and downloads no blob.
package listing

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fleet"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
)

// serviceVersion is recent enough for a token, and old enough for Azure Stack.
const serviceVersion = "2019-07-07"

// Container is the place that an outputUri names.
type Container struct {
	client *http.Client
	// url is the container's own, with the SAS if there is one, and prefix leads from there to the place.
	url    url.URL
	prefix string
	shown  string
	login  *login // nil with a SAS
}

// Open judges a URL, and asks no server. Its error never quotes the query. The client must follow no redirect.
func Open(rawURL string, client *http.Client) (*Container, error) {
	rawURL = strings.TrimSpace(rawURL)
	u, err := url.Parse(rawURL)
	if err != nil || !trust.IsWeb(u) || u.Scheme != "https" || u.User != nil {
		return nil, errors.New("give the settings' outputUri, such as https://acct.blob.core.windows.net/logs/pool1")
	}
	c := &Container{client: client, shown: strings.TrimRight(trust.Display(rawURL), "/")}
	container, prefix := splitPath(u)
	switch {
	case strings.ContainsAny(u.Path, "?&"):
		return nil, errors.New("a SAS must be joined to its URL by a ?")
	case container == "":
		return nil, errors.New(c.shown + " names no container")
	case trust.HasSAS(u):
	case u.RawQuery != "":
		return nil, errors.New("the URL's SAS has no signature; put the URL in quotes, as a shell ends it at the first &")
	case !(trust.Policy{}).IsBlob(u):
		return nil, errors.New(c.shown + " is not Azure blob storage, so it gets no token from the Azure CLI; add a SAS with list permission")
	default:
		c.login = &login{host: strings.ToLower(u.Hostname())}
	}
	c.url = url.URL{Scheme: u.Scheme, Host: u.Host, Path: container, RawQuery: u.RawQuery}
	c.prefix = prefix
	return c, nil
}

// splitPath returns the container's path, and the rest with a slash at its end. An emulator has the account in the path too.
func splitPath(u *url.URL) (container, prefix string) {
	depth := 1
	if _, err := netip.ParseAddr(u.Hostname()); err == nil || u.Hostname() == "localhost" {
		depth = 2
	}
	segments := strings.Split(strings.TrimPrefix(strings.TrimRight(u.Path, "/"), "/"), "/")
	if len(segments) < depth || segments[depth-1] == "" {
		return "", ""
	}
	for _, segment := range segments[depth:] {
		prefix += segment + "/"
	}
	return "/" + strings.Join(segments[:depth], "/"), prefix
}

// Look lists the entries once. Ask gets the storage service's time. The error is a *retry.Obstacle if it may pass.
func (c *Container) Look(ctx context.Context, ask func(now time.Time) fleet.Query) (fleet.View, error) {
	var tally *fleet.Tally
	for marker := ""; ; {
		resp, err := c.request(ctx, marker)
		if err != nil {
			return fleet.View{}, err
		}
		if tally == nil {
			now := web.ServerTime(resp.Header)
			tally = fleet.NewTally(ask(now), c.shown, now)
		}
		next, err := readPage(resp.Body, c.prefix, tally.Add)
		_ = resp.Body.Close()
		switch {
		case errors.Is(err, errNoListing), next != "" && next == marker:
			return fleet.View{}, failure.New(failure.DownloadFailed, "Check the URL, and any proxy on the way.", "%s does not answer as blob storage does", c.shown)
		case err != nil:
			return fleet.View{}, c.unreachable(err)
		case next == "":
			return tally.View(), nil
		}
		marker = next
	}
}

// request asks for the page that starts at marker. The service's default is its largest page, of 5,000.
func (c *Container) request(ctx context.Context, marker string) (*http.Response, error) {
	query := url.Values{"restype": {"container"}, "comp": {"list"}, "include": {"metadata"}, "prefix": {c.prefix + fleet.Folder}}
	if marker != "" {
		query.Set("marker", marker)
	}
	u := c.url
	u.RawQuery = strings.TrimPrefix(u.RawQuery+"&"+query.Encode(), "&")
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20") // net/http would let it end the request's target
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, c.unreachable(err)
	}
	req.Header.Set("X-Ms-Version", serviceVersion)
	if c.login != nil {
		token, err := c.login.token(ctx)
		if err != nil {
			return nil, err
		}
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if resp.StatusCode != http.StatusOK {
		_ = resp.Body.Close()
		return nil, c.explain(resp)
	}
	return resp, nil
}

// unreachable has advice for this machine, which is no VM with settings.
func (c *Container) unreachable(err error) error {
	err = web.Unreachable(failure.DownloadFailed, "list "+c.shown, err)
	return retry.Reworded(err, failure.New(failure.DownloadFailed,
		"Check the URL, and this machine's network, HTTPS_PROXY and certificate authorities.", "%s", failure.From(err)))
}

func (c *Container) explain(resp *http.Response) error {
	status := resp.StatusCode
	code := resp.Header.Get("X-Ms-Error-Code")
	answered := func(as failure.Code, advice string) *failure.Error {
		return failure.New(as, advice, "cannot list %s: the server answered %s", c.shown, web.StatusText(status, code))
	}
	isDenied := status == http.StatusUnauthorized || status == http.StatusForbidden
	switch {
	case web.MayPass(status):
		return web.Busy(status, resp.Header, answered(failure.DownloadFailed, "Check the account's health and its rate limits."))
	case status == http.StatusNotFound:
		return answered(failure.FileNotFound, "Check the container's name.")
	case isDenied && c.login == nil:
		return answered(failure.AccessDenied, "Use a SAS for the container that has list permission and has not expired, from a network that the account allows.")
	case isDenied:
		return answered(failure.AccessDenied, "Log in to the account's tenant, with the Storage Blob Data Reader role on the container, from a network that the account allows.")
	}
	return answered(failure.DownloadFailed, "Check that the URL is the settings' outputUri.")
}
