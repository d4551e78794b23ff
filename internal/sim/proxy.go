package sim

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
)

// ProxyConfig says which hosts a Proxy answers for, and how it reaches the rest.
type ProxyConfig struct {
	Authority *Authority
	Serves    func(origin *url.URL) bool // is this HTTPS origin Handler's
	Handler   http.Handler
	// Upstream picks a further HTTP proxy for other hosts, like http.ProxyFromEnvironment. It may be nil.
	Upstream func(*http.Request) (*url.URL, error)
}

// Proxy is a CONNECT proxy on loopback that puts a stand-in behind real host names, so that URLs
// need no editing. Other hosts are tunnelled untouched.
type Proxy struct {
	URL string // for HTTPS_PROXY

	config       ProxyConfig
	front, inner *httptest.Server
	cancel       context.CancelFunc
}

// NewProxy starts a proxy. The caller closes it.
func NewProxy(config ProxyConfig) *Proxy {
	ctx, cancel := context.WithCancel(context.Background())
	p := &Proxy{config: config, cancel: cancel}

	p.inner = httptest.NewUnstartedServer(config.Handler)
	p.inner.Config.ErrorLog = log.New(io.Discard, "", 0) // a reboot cuts handshakes short
	p.inner.Listener = tls.NewListener(p.inner.Listener, &tls.Config{
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			certificate, err := config.Authority.Issue(hello.ServerName)
			return &certificate, err
		},
	})
	p.inner.Start()

	p.front = httptest.NewUnstartedServer(http.HandlerFunc(p.connect))
	p.front.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	p.front.Start()
	p.URL = p.front.URL
	return p
}

// Close stops the proxy and ends its tunnels.
func (p *Proxy) Close() {
	p.cancel()
	p.front.Close()
	p.inner.Close()
}

func (p *Proxy) connect(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		http.Error(w, "this proxy only takes CONNECT", http.StatusMethodNotAllowed)
		return
	}
	server, err := p.dial(r.Context(), &url.URL{Scheme: "https", Host: r.Host})
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer client.Close()
	defer context.AfterFunc(r.Context(), func() { server.Close() })()

	fmt.Fprint(client, "HTTP/1.1 200 Connection established\r\n\r\n")
	// Either side's end, orderly or not, ends the tunnel.
	go func() {
		_, _ = io.Copy(server, buffered)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func (p *Proxy) dial(ctx context.Context, origin *url.URL) (net.Conn, error) {
	var dialer net.Dialer
	if p.config.Serves(origin) {
		return dialer.DialContext(ctx, "tcp", p.inner.Listener.Addr().String())
	}
	if p.config.Upstream != nil {
		upstream, err := p.config.Upstream(&http.Request{URL: origin})
		if err != nil {
			return nil, err
		}
		if upstream != nil {
			return dialThrough(ctx, upstream, origin.Host)
		}
	}
	return dialer.DialContext(ctx, "tcp", origin.Host)
}

func dialThrough(ctx context.Context, proxy *url.URL, address string) (net.Conn, error) {
	if proxy.Scheme != "http" {
		return nil, fmt.Errorf("cannot use the proxy %s: only http:// proxies are supported", proxy.Redacted())
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "80")))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := askForTunnel(conn, proxy.User, address); err != nil {
		conn.Close()
		return nil, fmt.Errorf("cannot reach %s through %s: %w", address, proxy.Redacted(), err)
	}
	return conn, nil
}

func askForTunnel(conn net.Conn, user *url.Userinfo, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// The buffer swallows nothing, since a TLS server does not speak first.
	response, err := http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered %s", response.Status)
	}
	return nil
}
