// Package proxy chooses the proxy for a request. Unlike net/http it goes by the variables that it is given,
// since the runner outlives the command whose environment counts.
package proxy

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// platform has the addresses of the metadata service and the WireServer, which only the VM itself can reach.
const platform = "169.254.169.254,168.63.129.16"

// For returns an [http.Transport]'s Proxy. The setting, unless it is empty, replaces HTTP_PROXY and HTTPS_PROXY.
func For(setting string, getenv func(string) string) func(*http.Request) (*url.URL, error) {
	variable := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToLower(name))) }
	choose := (&httpproxy.Config{
		HTTPProxy:  cmp.Or(setting, variable("HTTP_PROXY")),
		HTTPSProxy: cmp.Or(setting, variable("HTTPS_PROXY")),
		NoProxy:    platform + "," + variable("NO_PROXY"),
	}).ProxyFunc()
	return func(req *http.Request) (*url.URL, error) { return choose(req.URL) }
}
