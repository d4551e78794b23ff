// Package web is the one way onto the network. It owns the certificate authorities, the proxy, the timeouts,
// and the reading of Retry-After. A caller chooses a profile, Outside or Platform, and a rule for redirects.
package web

import (
	"bytes"
	"context"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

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
	authorities      *authorities // nil leaves them to Go

	mu         sync.Mutex
	roots      *x509.CertPool             // nil until the first request
	transports map[string]*http.Transport // by host
}

// Outside returns a client for any server, with the proxy and the authorities of the settings and the environment.
// System gives the system's authorities as they are now, in PEM. Outside does no I/O.
func Outside(s *settings.Settings, getenv func(string) string, system func() []byte) *Client {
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
	resp, err := c.Following(NoRedirects).Do(req)
	if err != nil {
		return Answer{}, WithoutURL(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, q.Limit))
	return Answer{Status: resp.StatusCode, Header: resp.Header, Body: body}, err
}
