package web_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/sim"
)

const (
	// thisMachine leads to loopback too. Go would send no request for 127.0.0.1 to a proxy, whatever it is told.
	thisMachine = "0.0.0.0"
	elsewhere   = "127.0.0.1"
)

// network is one server on loopback that answers for every host, with one fault until it is healed.
type network struct {
	t         *testing.T
	caller    caller
	fault     fault
	authority *sim.Authority
	port      string
	proxy     string // its URL, if there is one
	bundle    string // the machine's authorities
	listen    func()
	trust     func()

	mu                    sync.Mutex
	faulted, healed       time.Time // zero until then
	served                time.Time // when the request that meets the fault was first served well
	tunnelled, redirected time.Time
}

type connectedKey struct{}

func newNetwork(t *testing.T, c caller, f fault) *network {
	n := &network{t: t, caller: c, fault: f, authority: must(sim.NewAuthority())}
	server := &http.Server{
		Handler: n, ErrorLog: log.New(io.Discard, "", 0), ReadHeaderTimeout: time.Minute,
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, connectedKey{}, time.Now())
		},
	}
	t.Cleanup(func() { server.Close() })
	certificate := must(n.authority.Issue(thisMachine, elsewhere, storageHost, vaultHost, registryHost, otherHost))

	// A socket that is bound, and does not listen yet, refuses connections and keeps its port.
	fd := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0))
	t.Cleanup(func() { _ = syscall.Close(fd) })
	sharePort(syscall.SetsockoptInt, uintptr(fd))
	check(syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	n.port = fmt.Sprint(must(syscall.Getsockname(fd)).(*syscall.SockaddrInet4).Port)
	beside := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) { sharePort(syscall.SetsockoptInt, fd) })
	}}
	n.listen = sync.OnceFunc(func() {
		listener := must(beside.Listen(context.WithoutCancel(t.Context()), "tcp4", "127.0.0.1:"+n.port))
		if !c.isOfPlatform {
			listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}})
		}
		go server.Serve(listener) //nolint:errcheck // it ends at Close
	})
	if !f.refusesConnections {
		n.listen()
	}
	n.bundle = filepath.Join(t.TempDir(), "bundle.pem")
	n.trust = sync.OnceFunc(func() { check(os.WriteFile(n.bundle, n.authority.PEM(), 0o600)) })
	if !f.isDistrusted {
		n.trust()
	}
	if f.hasProxy {
		proxy := httptest.NewServer(http.HandlerFunc(n.tunnel))
		t.Cleanup(proxy.Close)
		n.proxy = proxy.URL
	}
	return n
}

// sharePort takes the function, since the type of a socket differs between systems.
func sharePort[Socket ~int | ~uintptr](setOption func(Socket, int, int, int) error, fd uintptr) {
	check(setOption(Socket(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
}

// dial takes the place of DNS: every name stands for the server.
func (n *network) dial(ctx context.Context, kind, address string) (net.Conn, error) {
	if "http://"+address != n.proxy {
		address = "127.0.0.1:" + n.port
	}
	return new(net.Dialer).DialContext(ctx, kind, address)
}

func (n *network) systemAuthorities() (string, []string) { return n.bundle, nil }

func (n *network) heal() {
	n.note(&n.healed)
	n.trust()
	n.listen()
}

func (n *network) healedBy(moment time.Time) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return !n.healed.IsZero() && n.healed.Before(moment)
}

// note records the first time that something happens.
func (n *network) note(moment *time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if moment.IsZero() {
		*moment = time.Now()
	}
}

// outcome says how a call came to succeed.
func (n *network) outcome() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.served.IsZero():
		return "success without an answer"
	case !n.redirected.IsZero():
		return follows
	case n.fault.asksForPause && n.served.Sub(n.faulted) >= askedPause:
		return waits
	case !n.healed.IsZero():
		return retries
	case !n.tunnelled.IsZero():
		return proxied
	}
	return unhurt
}

func (n *network) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	healthy := recorded{httptest.NewRecorder()}
	serveAnything(healthy, r)
	_, _ = io.Copy(io.Discard, r.Body) // or the request's context would not end with its connection
	connected := r.Context().Value(connectedKey{}).(time.Time)
	switch {
	case strings.HasPrefix(r.Host, elsewhere):
		n.note(&n.redirected)
		n.note(&n.served)
		if sent := r.Header.Get("Authorization") + r.Referer(); sent != "" {
			n.t.Errorf("%q has followed a redirect", sent)
		}
	case healthy.Code == http.StatusUnauthorized, !n.caller.isExposed(r):
	case n.fault.answer != nil && !n.healedBy(connected):
		n.note(&n.faulted)
		n.fault.answer(w, r, healthy)
		return
	default:
		n.note(&n.served)
	}
	healthy.send(w, healthy.Body.Len())
}

func (n *network) tunnel(w http.ResponseWriter, r *http.Request) {
	if n.fault.proxyRefuses && !n.healedBy(time.Now()) {
		w.WriteHeader(http.StatusProxyAuthRequired)
		return
	}
	n.note(&n.tunnelled)
	server := must(n.dial(r.Context(), "tcp", r.Host))
	client, _, err := http.NewResponseController(w).Hijack()
	check(err)
	defer client.Close()
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

// recorded is an answer that has not been sent.
type recorded struct{ *httptest.ResponseRecorder }

func (a recorded) sendHalf(w http.ResponseWriter) { a.send(w, a.Body.Len()/2) }

func (a recorded) send(w http.ResponseWriter, size int) {
	maps.Copy(w.Header(), a.Header())
	w.Header().Set("Content-Length", fmt.Sprint(a.Body.Len()))
	w.WriteHeader(a.Code)
	_, _ = w.Write(a.Body.Bytes()[:size]) // the caller may have gone
	_ = http.NewResponseController(w).Flush()
}

func reset(w http.ResponseWriter) {
	conn, _, err := http.NewResponseController(w).Hijack()
	check(err)
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	check(conn.(*net.TCPConn).SetLinger(0))
	conn.Close()
}

func redirectElsewhere(w http.ResponseWriter, r *http.Request, _ recorded) {
	_, port, _ := net.SplitHostPort(r.Context().Value(http.LocalAddrContextKey).(net.Addr).String())
	scheme := "https://"
	if r.TLS == nil {
		scheme = "http://"
	}
	http.Redirect(w, r, scheme+elsewhere+":"+port+r.URL.Path, http.StatusTemporaryRedirect)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
