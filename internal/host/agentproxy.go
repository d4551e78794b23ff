package host

import (
	"net"
	"net/url"
	"strconv"
	"strings"
)

// AgentProxy returns the URL of the proxy in the guest agent's configuration.
// It is empty if there is none, or if env names a proxy. Locate is Machine.Path.
func AgentProxy(env Env, locate func(string) string) string {
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"} {
		if env.Get(name) != "" {
			return ""
		}
	}
	return proxyIn(readAgentConfig(locate))
}

// proxyIn needs both a host and a port, as the agent does.
func proxyIn(config agentConfig) string {
	host := config.get("HttpProxy.Host")
	host = strings.Trim(strings.TrimPrefix(host, "http://"), "[]/")
	port, err := strconv.ParseUint(config.get("HttpProxy.Port"), 10, 16)
	if host == "" || err != nil {
		return ""
	}
	proxy := "http://" + net.JoinHostPort(host, strconv.FormatUint(port, 10))
	if _, err := url.Parse(proxy); err != nil {
		return "" // the agent cannot reach it either
	}
	return proxy
}
