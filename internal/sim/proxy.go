package sim

import (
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

	"github.com/elazarl/goproxy"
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
	tunnels      goproxy.ProxyHttpServer
	cancel       context.CancelFunc
}

// NewProxy starts a proxy. The caller closes it.
func NewProxy(config ProxyConfig) *Proxy {
	if config.Upstream == nil {
		config.Upstream = http.ProxyURL(nil)
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := &Proxy{config: config, cancel: cancel}
	quiet := log.New(io.Discard, "", 0) // a reboot cuts handshakes and tunnels short

	p.inner = httptest.NewUnstartedServer(config.Handler)
	p.inner.Config.ErrorLog = quiet
	p.inner.Listener = tls.NewListener(p.inner.Listener, &tls.Config{
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			certificate, err := config.Authority.Issue(hello.ServerName)
			return &certificate, err
		},
	})
	p.inner.Start()

	// Every connection ends with the proxy, and takes its tunnel with it.
	dial := func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			context.AfterFunc(ctx, func() { conn.Close() })
		}
		return conn, err
	}
	p.tunnels = goproxy.ProxyHttpServer{Logger: quiet, Tr: &http.Transport{DialContext: dial}, ConnectDialWithReq: p.reach}
	p.front = httptest.NewServer(http.HandlerFunc(p.connect))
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
	p.tunnels.ServeHTTP(w, r)
}

// reach opens the far end of a tunnel.
func (p *Proxy) reach(r *http.Request, network, address string) (net.Conn, error) {
	origin := &url.URL{Scheme: "https", Host: address}
	if p.config.Serves(origin) {
		return p.tunnels.Tr.DialContext(r.Context(), network, p.inner.Listener.Addr().String())
	}
	upstream, err := p.config.Upstream(&http.Request{URL: origin})
	switch {
	case err != nil:
		return nil, err
	case upstream == nil:
		return p.tunnels.Tr.DialContext(r.Context(), network, address)
	case upstream.Scheme != "http":
		return nil, fmt.Errorf("cannot use the proxy %s: only http:// proxies are supported", upstream.Redacted())
	}
	signIn := func(connect *http.Request) {
		if user := upstream.User; user != nil {
			password, _ := user.Password()
			connect.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
		}
	}
	return p.tunnels.NewConnectDialToProxyWithHandler(upstream.String(), signIn)(network, address)
}
