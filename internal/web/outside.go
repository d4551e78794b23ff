package web

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/afterboot/afterboot/settings"
)

// Outside returns a client for any server, with the proxy and the authorities of the settings and the environment.
// It does no I/O.
func Outside(s *settings.Settings, getenv func(string) string, system SystemFiles) *Client {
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
