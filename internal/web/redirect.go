package web

import (
	"net/http"

	"github.com/afterboot/afterboot/internal/failure"
)

const maxRedirects = 10

// RedirectRule returns nil if a redirect may be followed. It is given the request that would follow.
type RedirectRule func(next *http.Request) error

// NoRedirects is the rule that makes a redirect the answer.
func NoRedirects(*http.Request) error { return http.ErrUseLastResponse }

// Following returns a client that follows the redirects which the rule allows. No credential goes to another host.
func (c *Client) Following(rule RedirectRule) *http.Client {
	check := func(next *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects {
			return failure.New(failure.DownloadFailed, "Use the URL that holds the content itself, and check any proxy before it.",
				"it redirects more than %d times", maxRedirects)
		}
		// Go would put the last URL, SAS and all, in Referer, and keep credentials for a subdomain or another port.
		next.Header.Del("Referer")
		next.URL.User = nil
		if next.URL.Host != via[0].URL.Host {
			next.Header.Del("Authorization")
		}
		err := rule(next)
		if err != nil {
			c.retire(next.Response.Request.URL.Host)
		}
		return err
	}
	return &http.Client{Transport: c, CheckRedirect: check}
}
