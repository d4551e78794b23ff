package host

import (
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
)

// agentConfigs are where the guest agent reads its configuration: on most systems, on Flatcar and on Clear Linux.
var agentConfigs = []string{"/etc/waagent.conf", "/usr/share/oem/waagent.conf", "/usr/share/defaults/waagent/waagent.conf"}

// AgentProxy returns the URL of the proxy in the guest agent's configuration.
// It is empty if there is none, or if env names a proxy. Locate is Machine.Path.
func AgentProxy(env Env, locate func(string) string) string {
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"} {
		if env.Get(name) != "" {
			return ""
		}
	}
	for _, path := range agentConfigs {
		if config, err := os.ReadFile(locate(path)); err == nil {
			return proxyIn(string(config))
		}
	}
	return ""
}

// proxyIn needs both a host and a port, as the agent does.
func proxyIn(config string) string {
	host := agentSetting(config, "HttpProxy.Host")
	host = strings.Trim(strings.TrimPrefix(host, "http://"), "[]/")
	port, err := strconv.ParseUint(agentSetting(config, "HttpProxy.Port"), 10, 16)
	if host == "" || err != nil {
		return ""
	}
	proxy := "http://" + net.JoinHostPort(host, strconv.FormatUint(port, 10))
	if _, err := url.Parse(proxy); err != nil {
		return "" // the agent cannot reach it either
	}
	return proxy
}

// agentSetting reads a key as the agent does: the last line counts, # starts a comment, and None is no value.
func agentSetting(config, key string) string {
	var value string
	for line := range strings.Lines(config) {
		name, rest, assigns := strings.Cut(line, "=")
		if assigns && strings.TrimSpace(name) == key {
			rest, _, _ = strings.Cut(rest, "#")
			value = strings.Trim(rest, "\" \t\r\n")
		}
	}
	if value == "None" {
		return ""
	}
	return value
}
