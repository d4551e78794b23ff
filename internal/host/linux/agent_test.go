//go:build linux

package linux

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/afterboot/afterboot/internal/host"
)

func TestTheAgentsProxyIsReadAsTheAgentReadsIt(t *testing.T) {
	for config, want := range map[string]string{
		"HttpProxy.Host=proxy.test\nHttpProxy.Port=3128":                              "http://proxy.test:3128",
		" HttpProxy.Host = \"proxy.test\" # ours\r\nHttpProxy.Port = 3128\r\n":        "http://proxy.test:3128",
		"HttpProxy.Host=old.test\nHttpProxy.Port=80\nHttpProxy.Host=http://new.test/": "http://new.test:80",
		"HttpProxy.Host=fd00::1\nHttpProxy.Port=80":                                   "http://[fd00::1]:80",
		"#HttpProxy.Host=proxy.test\n#HttpProxy.Port=3128":                            "",
		"HttpProxy.Host=None\nHttpProxy.Port=3128":                                    "",
		"HttpProxy.Host=proxy.test\nHttpProxy.Port=None":                              "",
		"HttpProxy.Host=proxy.test":                                                   "",
		"HttpProxy.Host=your proxy\nHttpProxy.Port=3128":                              "",
	} {
		if got, _ := scratch(t, map[string]string{"/etc/waagent.conf": config}).AgentProxy(nil); got != want {
			t.Errorf("%q: got %q, want %q", config, got, want)
		}
	}
}

func TestAVariableWinsOverTheAgentsProxy(t *testing.T) {
	m := newMachine(host.Env{"AFTERBOOT_ROOT=" + t.TempDir()})
	config := m.Path("/etc/waagent.conf")
	if err := os.Mkdir(filepath.Dir(config), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(config, []byte("HttpProxy.Host=proxy.test\nHttpProxy.Port=3128\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	for variable, want := range map[string]string{"NO_PROXY=a.test": "http://proxy.test:3128", "https_proxy=http://other.test": ""} {
		if got, _ := m.AgentProxy(host.Env{variable}); got != want {
			t.Errorf("with %s: got %q, want %q", variable, got, want)
		}
	}
}
