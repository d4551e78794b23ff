//go:build integration

package network

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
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
func serveAtEveryHost(v bed.VM, handler http.Handler) string {
	proxy, authority := proxyTo(v.T, handler)
	return fmt.Sprintf("proxy: %q\n", proxy) + authority
}

func TestTheGuestAgentsProxyIsUsedWhereThereIsNoOther(t *testing.T) {
	t.Parallel()
	serving := func(script string) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, script) })
	}
	v := bed.NewVM(t)
	proxy, authority := proxyTo(t, serving(`mark "$https_proxy"; case $no_proxy in *169.254.169.254*168.63.129.16*) ;; *) exit 1; esac`))
	config := fmt.Sprintf("#HttpProxy.Host=None\nHttpProxy.Host=%s\nHttpProxy.Port=%s\n", proxy.Hostname(), proxy.Port())
	bed.Must(t, os.WriteFile(v.Machine.Path("etc/waagent.conf"), []byte(config), 0o644))
	const steps = "deadline: 30s\ntrustedSources: ['https://files.test']\nsteps: [{name: a, files: ['https://files.test/job.sh'], run: sh job.sh}]"
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: authority + steps}))
	v.WantMarks(proxy.String())

	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: serveAtEveryHost(v, serving("mark setting")) + steps}))
	v.WantMarks(proxy.String(), "setting")
}

func TestAStepsOwnProxyVariablesWinInBothSpellings(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	bed.Must(t, os.WriteFile(v.Machine.Path("etc/waagent.conf"), []byte("HttpProxy.Host=127.0.0.1\nHttpProxy.Port=1\n"), 0o644))
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: `steps:
- {name: other, env: {HTTPS_PROXY: 'http://127.0.0.1:2'}, run: 'mark "$https_proxy+$http_proxy"'}
- {name: none, env: {https_proxy: ''}, run: 'mark "none$HTTPS_PROXY"'}
- {name: some, env: {NO_PROXY: files.test}, run: '[[ $no_proxy = *169.254.169.254*,files.test && $NO_PROXY = "$no_proxy" ]]'}
- {name: all, env: {NO_PROXY: '*'}, run: '[[ $no_proxy = "*" ]]'}`}))
	v.WantMarks("http://127.0.0.1:2+http://127.0.0.1:1", "none")
}
