//go:build linux

package linux

import (
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/afterboot/afterboot/internal/host"
)

// AgentProxy returns the URL of the proxy in the guest agent's configuration.
// It is empty if there is none, or if env names a proxy.
func (m *machine) AgentProxy(env host.Env) string {
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"} {
		if env.Get(name) != "" {
			return ""
		}
	}
	return proxyIn(m.agentConfig())
}

// proxyIn needs both a host and a port, as the agent does.
func proxyIn(config agentConfig) string {
	name := config.get("HttpProxy.Host")
	name = strings.Trim(strings.TrimPrefix(name, "http://"), "[]/")
	port, err := strconv.ParseUint(config.get("HttpProxy.Port"), 10, 16)
	if name == "" || err != nil {
		return ""
	}
	proxy := "http://" + net.JoinHostPort(name, strconv.FormatUint(port, 10))
	if _, err := url.Parse(proxy); err != nil {
		return "" // the agent cannot reach it either
	}
	return proxy
}
