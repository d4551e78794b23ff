package settings_test

import (
	"strings"
	"testing"

	"github.com/afterboot/afterboot/settings"
)

func TestNoSecretsTakesOnlyWhatMayBeStoredInPlainText(t *testing.T) {
	const (
		canary    = "canary0123456789abcdef"
		plain     = "steps: [{name: a, run: b}]\n"
		reference = "A: {keyVault: 'https://v.vault.azure.net/secrets/a'}"
	)
	for name, c := range map[string]struct{ public, protected, want string }{
		"no protected section": {plain, "", ""},
		"references":           {plain, "managedIdentity: {}\nSecrets: {" + reference + "} # was " + canary, ""},
		"a secret's text":      {plain, "secrets: {" + reference + ", B: " + canary + "}", "more than Key Vault references"},
		"JSON in a string":     {plain, `secrets: '{"B": "` + canary + `"}'`, "more than Key Vault references"},
		"a registry's login":   {plain, "registries: {r.example.com: {username: u, password: " + canary + "}}", "more than Key Vault references"},
		"protected steps":      {"", "steps: [{name: a, run: " + canary + "}]", "more than Key Vault references"},
		"a public SAS":         {"stepsFrom: https://a.blob.core.windows.net/b/c?sig=" + canary, "", "a SAS or a password"},
		"a proxy's password":   {plain + "proxy: http://u:" + canary + "@127.0.0.1:1", "", "a URL with a password"},
	} {
		for _, format := range settings.Formats() {
			sections := settings.Sections{Public: []byte(c.public), Protected: []byte(c.protected)}
			rendered, err := settings.Render(sections, settings.RenderOptions{Format: format, NoSecrets: true})
			said := string(rendered.Public) + string(rendered.Protected)
			if err != nil {
				said += err.Error()
			}
			if (err == nil) != (c.want == "") || !strings.Contains(said, c.want) || strings.Contains(said, canary) {
				t.Errorf("%s, as %s: want %q and no secret, got %s", name, format, c.want, said)
			}
		}
	}
}
