//go:build integration

package bed

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/afterboot/afterboot/internal/sim"
)

// KeyVault is a stand-in that a machine reaches under Azure's own names, through the proxy setting.
type KeyVault struct {
	*sim.Vault
	network string // public settings
}

// NewKeyVault starts an empty vault that takes the tokens of this metadata service.
func NewKeyVault(t *testing.T, metadata *sim.Metadata) KeyVault {
	authority, err := sim.NewAuthority()
	Must(t, err)
	vault := sim.NewVault(metadata)
	proxy := sim.NewProxy(sim.ProxyConfig{Authority: authority, Handler: vault, Serves: func(*url.URL) bool { return true }})
	t.Cleanup(proxy.Close)
	return KeyVault{vault, fmt.Sprintf("proxy: %s\ncaCertificates: [%q]\n", proxy.URL, authority.PEM())}
}

// Settings has a secret in the vault for each name.
func (k KeyVault) Settings(public string, names ...string) Settings {
	s := Settings{Public: k.network + public, Protected: "secrets:\n"}
	for _, name := range names {
		s.Protected += fmt.Sprintf("  %s: {keyVault: https://afterboottest.vault.azure.net/secrets/%[1]s}\n", name)
	}
	return s
}
