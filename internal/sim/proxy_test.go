package sim_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed/https"
	"github.com/afterboot/afterboot/internal/sim"
)

func newAuthority(t *testing.T) *sim.Authority {
	t.Helper()
	authority, err := sim.NewAuthority()
	must(t, err)
	return authority
}

func newProxy(t *testing.T, authority *sim.Authority, host, text string, upstream *url.URL) *url.URL {
	t.Helper()
	proxy := sim.NewProxy(sim.ProxyConfig{
		Authority: authority, Handler: saying(text), Upstream: http.ProxyURL(upstream),
		Serves: func(origin *url.URL) bool { return origin.Hostname() == host },
	})
	t.Cleanup(proxy.Close)
	address, err := url.Parse(proxy.URL)
	must(t, err)
	return address
}

func trusting(authority *sim.Authority, proxy *url.URL) *http.Transport {
	return &http.Transport{Proxy: http.ProxyURL(proxy), TLSClientConfig: https.Trusting(authority)}
}

func TestOnlyTheIssuingAuthorityVouchesForAServer(t *testing.T) {
	authority := newAuthority(t)
	server, err := https.Serve(authority, saying("hello"))
	must(t, err)
	defer server.Close()

	if body, err := download(trusting(authority, nil), server.URL); body != "hello" {
		t.Errorf("with its authority: %q, %v", body, err)
	}
	if _, err := download(trusting(newAuthority(t), nil), server.URL); err == nil {
		t.Error("another authority vouched for it")
	}
}

func TestProxyAnswersUnderTheRealHostName(t *testing.T) {
	authority := newAuthority(t)
	proxy := newProxy(t, authority, "blobs.test", "stand-in", nil)
	if body, err := download(trusting(authority, proxy), "https://blobs.test/a"); body != "stand-in" {
		t.Errorf("got %q, %v", body, err)
	}
}

func TestProxyLeavesOtherHostsTheirOwnCertificates(t *testing.T) {
	theirs := newAuthority(t)
	server, err := https.Serve(theirs, saying("the real thing"))
	must(t, err)
	defer server.Close()

	proxy := newProxy(t, newAuthority(t), "blobs.test", "stand-in", nil)
	if body, err := download(trusting(theirs, proxy), server.URL); body != "the real thing" {
		t.Errorf("got %q, %v", body, err)
	}
}

func TestProxyReachesOtherHostsThroughTheUsersOwn(t *testing.T) {
	authority := newAuthority(t)
	corporate := newProxy(t, authority, "vendor.test", "by way of the office", nil)
	proxy := newProxy(t, authority, "blobs.test", "stand-in", corporate)
	if body, err := download(trusting(authority, proxy), "https://vendor.test/"); body != "by way of the office" {
		t.Errorf("got %q, %v", body, err)
	}
}

func TestProxyPassesOnCredentialsAndARefusal(t *testing.T) {
	credentials := make(chan string, 1)
	corporate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		credentials <- r.Header.Get("Proxy-Authorization")
		w.WriteHeader(http.StatusForbidden)
	}))
	defer corporate.Close()
	upstream := &url.URL{Scheme: "http", Host: corporate.Listener.Addr().String(), User: url.UserPassword("me", "pw")}

	authority := newAuthority(t)
	_, err := download(trusting(authority, newProxy(t, authority, "blobs.test", "", upstream)), "https://vendor.test/")
	if err == nil || !strings.Contains(err.Error(), "Bad Gateway") {
		t.Fatalf("got %v, want Bad Gateway", err)
	}
	if got := <-credentials; got != "Basic bWU6cHc=" {
		t.Errorf("Proxy-Authorization = %q", got)
	}
}

func TestProxyForwardsNoPlainRequest(t *testing.T) {
	server := httptest.NewServer(saying("the real thing"))
	defer server.Close()

	authority := newAuthority(t)
	client := http.Client{Transport: trusting(authority, newProxy(t, authority, "blobs.test", "", nil))}
	response, err := client.Get(server.URL)
	must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusMethodNotAllowed {
		t.Errorf("got %s", response.Status)
	}
}

func TestClosingTheProxyEndsItsTunnels(t *testing.T) {
	authority := newAuthority(t)
	server, err := https.Serve(authority, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	must(t, err)
	defer server.Close()
	proxy := sim.NewProxy(sim.ProxyConfig{Serves: func(*url.URL) bool { return false }})
	address, err := url.Parse(proxy.URL)
	must(t, err)

	client := http.Client{Transport: trusting(authority, address), Timeout: time.Minute}
	response, err := client.Get(server.URL)
	must(t, err)
	defer response.Body.Close()
	proxy.Close()
	if _, err := io.ReadAll(response.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v, want the answer cut short", err)
	}
}
