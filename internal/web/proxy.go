package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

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
	return func(req *http.Request) (*url.URL, error) { return choose(req.URL) }
}

// proxyRefusal is the status with which a proxy declined to open a tunnel.
type proxyRefusal int

func (p proxyRefusal) Error() string { return "the proxy answered " + StatusText(int(p)) }

func checkTunnel(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
	if resp.StatusCode != http.StatusOK {
		return proxyRefusal(resp.StatusCode)
	}
	return nil
}
