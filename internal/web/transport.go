package web

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"time"
)

const (
	handshakeTimeout = 15 * time.Second
	idleTimeout      = 30 * time.Second
	maxIdlePerHost   = 32
	// maxRemark bounds the body of an answer that is not the content which was asked for.
	maxRemark = 128 << 10
)

var errStalled = errors.New("the server stopped sending")

// Broken is why a connection gave out before the end of an answer's body.
type Broken struct{ Cause error }

func (b Broken) Error() string { return b.Cause.Error() }

// RoundTrip sends one request. Reading the answer's body ends in io.EOF or in Broken.
//
// After a failure or a refusal, no connection that the host has by then is used again. So the next try
// asks DNS again, and finds a private endpoint or a healthy server that the name has come to stand for.
func (c *Client) RoundTrip(req *http.Request) (*http.Response, error) {
	used, err := c.transportFor(req.URL.Host)
	if err != nil {
		return nil, err
	}
	resp, err := c.send(used, req)
	canRepeat := req.Body == nil || req.GetBody != nil
	if !isDistrusted(err) || !canRepeat || !c.hasOtherAuthorities(used) {
		return resp, err
	}
	again := req.Clone(req.Context())
	if req.GetBody != nil {
		if again.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	return c.RoundTrip(again)
}

func (c *Client) send(transport *http.Transport, req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	req = req.Clone(ctx)
	req.Header.Set("User-Agent", cmp.Or(req.UserAgent(), UserAgent))
	resp, err := transport.RoundTrip(req)
	if err != nil || resp.StatusCode >= http.StatusBadRequest {
		defer c.retire(req.URL.Host)
	}
	if err != nil {
		cancel(nil)
		return nil, err
	}
	resp.Body = &watchedBody{body: resp.Body, patience: c.StallTimeout, cancel: cancel}
	if HoldsContent(resp) {
		return resp, nil
	}
	// Libraries read such a body to its end, so it is bounded here, in size and in time.
	defer resp.Body.Close()
	defer time.AfterFunc(c.StallTimeout, func() { cancel(errStalled) }).Stop()
	remark, err := io.ReadAll(io.LimitReader(resp.Body, maxRemark))
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(remark))
	return resp, nil
}

// Prepare reads the authorities, which takes a while, so that a request that is soon to come need not wait.
func (c *Client) Prepare() { _, _ = c.transportFor("") }

// transportFor returns a transport that trusts what the authorities' files hold now. So a connection
// is not used again once they have changed, as the authority that vouched for it may be gone.
func (c *Client) transportFor(host string) (_ *http.Transport, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var roots *x509.CertPool
	if c.authorities != nil {
		if roots, err = c.authorities.current(); err != nil {
			return nil, err
		}
	}
	if kept := c.transports[host]; kept != nil && kept.TLSClientConfig.RootCAs != roots {
		kept.CloseIdleConnections()
		delete(c.transports, host)
	}
	if c.transports[host] == nil {
		c.transports[host] = &http.Transport{
			Proxy:                  c.proxy,
			OnProxyConnectResponse: checkTunnel,
			DialContext:            c.Dial,
			TLSClientConfig:        &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
			TLSHandshakeTimeout:    handshakeTimeout,
			ResponseHeaderTimeout:  c.HeaderTimeout,
			DisableKeepAlives:      !c.keepsConnections,
			IdleConnTimeout:        idleTimeout,
			MaxIdleConnsPerHost:    maxIdlePerHost,
			DisableCompression:     true, // a hash is of the bytes as they are stored
		}
	}
	return c.transports[host], nil
}

// retire lets the requests to a host finish, and gives their connections no more.
func (c *Client) retire(host string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if transport := c.transports[host]; transport != nil {
		transport.CloseIdleConnections()
		delete(c.transports, host)
	}
}

// hasOtherAuthorities looks everywhere, and reports whether there are other authorities than a transport has.
func (c *Client) hasOtherAuthorities(used *http.Transport) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.authorities == nil {
		return false
	}
	c.authorities.widen()
	roots, err := c.authorities.current()
	return err == nil && !roots.Equal(used.TLSClientConfig.RootCAs)
}

// Close drops idle connections.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, transport := range c.transports {
		transport.CloseIdleConnections()
	}
}

// watchedBody gives up on a server that falls silent. The time between reads does not count: a slow disk is no stall.
type watchedBody struct {
	body     io.ReadCloser
	patience time.Duration
	cancel   context.CancelCauseFunc
}

func (w *watchedBody) Read(p []byte) (int, error) {
	watchdog := time.AfterFunc(w.patience, func() { w.cancel(errStalled) })
	defer watchdog.Stop()
	n, err := w.body.Read(p)
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	return n, Broken{err}
}

func (w *watchedBody) Close() error {
	defer w.cancel(nil)
	return w.body.Close()
}
