package trust

import (
	"strings"
	"testing"
)

func TestEachCloudHasItsOwnAudience(t *testing.T) {
	version := strings.Repeat("0f", 16)
	for url, want := range map[string]Secret{
		"https://kv.vault.azure.net/secrets/a":                    {"https://kv.vault.azure.net", "https://vault.azure.net", "a", ""},
		"HTTPS://KV.Vault.Azure.CN:443/secrets/A-1/":              {"https://kv.vault.azure.cn", "https://vault.azure.cn", "a-1", ""},
		"https://kv.vault.usgovcloudapi.net/secrets/a/" + version: {"https://kv.vault.usgovcloudapi.net", "https://vault.usgovcloudapi.net", "a", version},
	} {
		if got, err := ParseSecret(url); got != want || err != nil {
			t.Errorf("%s: got %+v, %v", url, got, err)
		}
	}
}

func TestNothingElseIsASecretsURL(t *testing.T) {
	for _, url := range []string{
		"", "kv.vault.azure.net/secrets/a", "http://kv.vault.azure.net/secrets/a", "https://vault.azure.net/secrets/a",
		"https://kv.vault.azure.net.example.com/secrets/a", "https://kvvault.azure.net/secrets/a", "https://kv.vault.azure.net:8443/secrets/a",
		"https://kv.vault.azure.net@example.com/secrets/a", "https://example.com/kv.vault.azure.net/secrets/a", "https://\u212av.vault.azure.net/secrets/a",
		"https://kv.vault.azure.net/keys/a", "https://kv.vault.azure.net/secrets/", "https://kv.vault.azure.net/secrets/a/latest",
		"https://kv.vault.azure.net/secrets/a?api-version=7.4", "https://kv.vault.azure.net/secrets/a\n",
	} {
		if got, err := ParseSecret(url); err == nil {
			t.Errorf("%q is taken for %v", url, got)
		}
	}
}
