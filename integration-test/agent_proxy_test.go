//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/sim"
)

// proxyTo starts a proxy behind which handler answers for every host. Authority is the setting that trusts it.
func proxyTo(t *testing.T, handler http.Handler) (proxy *url.URL, authority string) {
	issuer, err := sim.NewAuthority()
	bed.Must(t, err)
	server := sim.NewProxy(sim.ProxyConfig{Authority: issuer, Serves: func(*url.URL) bool { return true }, Handler: handler})
	t.Cleanup(server.Close)
	proxy, err = url.Parse(server.URL)
	bed.Must(t, err)
	return proxy, fmt.Sprintf("caCertificates: [%q]\n", issuer.PEM())
}

// serveAtEveryHost returns the public settings under which handler answers the VM's HTTPS requests.
func (v vm) serveAtEveryHost(handler http.Handler) string {
	proxy, authority := proxyTo(v.t, handler)
	return fmt.Sprintf("proxy: %q\n", proxy) + authority
}
