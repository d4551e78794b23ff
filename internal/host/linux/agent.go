//go:build linux

package linux

import (
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/afterboot/afterboot/internal/host"
)

// agentConfigPaths are where the guest agent looks: on most systems, on Flatcar and on Clear Linux.
var agentConfigPaths = []string{"/etc/waagent.conf", "/usr/share/oem/waagent.conf", "/usr/share/defaults/waagent/waagent.conf"}

// agentConfig returns the text of the guest agent's configuration, or "" if there is none.
func (m *machine) agentConfig() string {
	for _, path := range agentConfigPaths {
		if text, err := os.ReadFile(m.Path(path)); err == nil {
			return string(text)
		}
	}
	return ""
}

// agentSetting reads a key as the agent does: the last line counts, # starts a comment, and None is no value.
func (m *machine) agentSetting(key string) string {
	var value string
	for line := range strings.Lines(m.agentConfig()) {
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

func (m *machine) AgentProxy(env host.Env) (proxy, direct string) {
	if env.NamesProxy() {
		return "", ""
	}
	return m.configuredProxy(), ""
}

// configuredProxy needs both a host and a port, as the agent does.
func (m *machine) configuredProxy() string {
	name := m.agentSetting("HttpProxy.Host")
	name = strings.Trim(strings.TrimPrefix(name, "http://"), "[]/")
	port, err := strconv.ParseUint(m.agentSetting("HttpProxy.Port"), 10, 16)
	if name == "" || err != nil {
		return ""
	}
	proxy := "http://" + net.JoinHostPort(name, strconv.FormatUint(port, 10))
	if _, err := url.Parse(proxy); err != nil {
		return "" // the agent cannot reach it either
	}
	return proxy
}
