//go:build linux

package linux

import (
	"os"
	"strings"
)

// agentConfig is the text of the guest agent's configuration.
type agentConfig string

// agentConfigPaths are where the guest agent looks: on most systems, on Flatcar and on Clear Linux.
var agentConfigPaths = []string{"/etc/waagent.conf", "/usr/share/oem/waagent.conf", "/usr/share/defaults/waagent/waagent.conf"}

// agentConfig returns "" if there is none.
func (m *machine) agentConfig() agentConfig {
	for _, path := range agentConfigPaths {
		if text, err := os.ReadFile(m.Path(path)); err == nil {
			return agentConfig(text)
		}
	}
	return ""
}

// get reads a key as the agent does: the last line counts, # starts a comment, and None is no value.
func (c agentConfig) get(key string) string {
	var value string
	for line := range strings.Lines(string(c)) {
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
