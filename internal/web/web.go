// Package web is the one way onto the network. It owns the certificate authorities, the proxy, the timeouts,
// and the reading of Retry-After. A caller chooses a profile, Outside or Platform, and a rule for redirects.
package web

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// UserAgent is how Afterboot names itself to servers.
const UserAgent = "afterboot"

// Client carries requests. It is safe for concurrent use. Its fields may be changed before the first request.
type Client struct {
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// HeaderTimeout is the longest wait for an answer to begin, and StallTimeout for its next byte.
	HeaderTimeout, StallTimeout time.Duration
	// AskTimeout is the longest that Ask takes in all.
	AskTimeout time.Duration

	keepsConnections bool
	proxy            func(*http.Request) (*url.URL, error)

	mu          sync.Mutex
	authorities *authorities               // nil leaves them to Go
	transports  map[string]*http.Transport // by host
}

// Outside returns a client for any server, with the proxy and the authorities of the settings and the environment.
// It does no I/O.
func Outside(s *settings.Settings, getenv func(string) string, system SystemFiles) *Client {
	return &Client{
		Dial:             DialWithin(30 * time.Second),
		HeaderTimeout:    30 * time.Second,
		StallTimeout:     time.Minute,
		AskTimeout:       time.Minute,
		keepsConnections: true,
		proxy:            Proxy(s.Proxy, getenv),
		authorities:      &authorities{system: system, getenv: getenv, listed: s.CACertificates},
		transports:       map[string]*http.Transport{},
	}
}

// Workstation returns a client for a command that runs on any system. It has that system's authorities, and the environment's proxy.
func Workstation(getenv func(string) string) *Client {
	c := Outside(&settings.Settings{}, getenv, nil)
	c.authorities = nil
	return c
}

// platformHosts are the metadata service and the WireServer, which only the VM itself can reach.
const platformHosts = "169.254.169.254,168.63.129.16"

// Proxy returns an [http.Transport]'s Proxy. The setting, unless it is empty, replaces HTTP_PROXY and HTTPS_PROXY.
// Unlike net/http it goes by the variables that it is given: the runner outlives the command whose environment counts.
func Proxy(setting string, getenv func(string) string) func(*http.Request) (*url.URL, error) {
	variable := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToLower(name))) }
	choose := (&httpproxy.Config{
		HTTPProxy:  cmp.Or(setting, variable("HTTP_PROXY")),
		HTTPSProxy: cmp.Or(setting, variable("HTTPS_PROXY")),
		NoProxy:    platformHosts + "," + variable("NO_PROXY"),
	}).ProxyFunc()
	// This is Windows' word for every name that has no dot.
	sparesLocal := runtime.GOOS == "windows" && strings.Contains(variable("NO_PROXY"), "<local>")
	return func(req *http.Request) (*url.URL, error) {
		if sparesLocal && !strings.ContainsAny(req.URL.Hostname(), ".:") {
			return nil, nil
		}
		return choose(req.URL)
	}
}

// Platform returns a client for the services of the VM's own host. It uses no proxy, and needs no Close.
func Platform() *Client {
	return &Client{
		Dial:          DialWithin(5 * time.Second),
		HeaderTimeout: 30 * time.Second,
		StallTimeout:  30 * time.Second,
		AskTimeout:    30 * time.Second,
		transports:    map[string]*http.Transport{},
	}
}

// DialWithin returns a Client's Dial that gives up after timeout.
func DialWithin(timeout time.Duration) func(context.Context, string, string) (net.Conn, error) {
	return (&net.Dialer{Timeout: timeout}).DialContext
}

// Question is a request whose answer is small.
type Question struct {
	// Method is GET if it is empty.
	Method, URL string
	Header      http.Header
	Body        []byte
	// Limit is how much of the answer's body is read.
	Limit int64
}

// Answer is a server's answer to a Question, whatever its status.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// Ask makes one request, and follows no redirect.
func (c *Client) Ask(ctx context.Context, q Question) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, c.AskTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, q.Method, q.URL, bytes.NewReader(q.Body))
	if err != nil {
		return Answer{}, WithoutURL(err)
	}
	req.Header = q.Header
	return Exchange(c.Following(NoRedirects), req, q.Limit)
}

// Exchange makes one request, and reads up to limit bytes of the answer's body.
func Exchange(client *http.Client, req *http.Request, limit int64) (Answer, error) {
	resp, err := client.Do(req)
	if err != nil {
		return Answer{}, WithoutURL(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, limit))
	return Answer{Status: resp.StatusCode, Header: resp.Header, Body: body}, err
}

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
