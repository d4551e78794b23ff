package trust_test

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/internal/trust"
)

// FuzzParseSecret wants a token to go only to a vault, which must be the host that net/url finds too.
func FuzzParseSecret(f *testing.F) {
	mutate.Add(f, 300, "https://Kv.vault.azure.net/secrets/a-b", "https://kv.vault.azure.cn:443/secrets/a/"+strings.Repeat("0", 32)+"/")
	f.Fuzz(func(t *testing.T, raw []byte) {
		secret, err := trust.ParseSecret(string(raw))
		if err != nil {
			return
		}
		u, err := url.Parse(string(raw))
		if err != nil {
			t.Fatal(err)
		}
		host := strings.ToLower(u.Hostname())
		_, cloud, _ := strings.Cut(host, ".")
		if secret.Vault != "https://"+host || !slices.Contains([]string{"vault.azure.net", "vault.azure.cn", "vault.usgovcloudapi.net"}, cloud) {
			t.Errorf("%s is taken for %+v", host, secret)
		}
		if again, err := trust.ParseSecret(secret.String()); err != nil || again != secret {
			t.Errorf("%+v comes back as %+v, %v", secret, again, err)
		}
	})
}
