package settings_test

import (
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/settings"
)

func TestASecretIsItsTextUnlessItNamesAVault(t *testing.T) {
	const url = "https://kv.vault.azure.net/secrets/a"
	cases := map[string]settings.Secret{
		"{keyVault: " + url + "}":                    {KeyVault: url},
		"{KEYVAULT: " + url + "}":                    {KeyVault: url},
		strconv.Quote(`{"keyVault": "` + url + `"}`): {KeyVault: url},
		"1.10": {Text: "1.10"},
	}
	for _, text := range []string{url, " ", `{"auths": {}}`, `{"keyVault": "` + url + `", "more": 1}`, "eyJhIjoxfQ==", `"quoted"`, "{"} {
		cases[strconv.Quote(text)] = settings.Secret{Text: text}
	}
	for written, want := range cases {
		if got := mustParse(t, step(""), "secrets: {A: "+written+"}").Secrets["A"]; got != want {
			t.Errorf("%s: got %+v", written, got)
		}
		if err := validate(t, loadSchema(t), "secrets: {A: "+written+"}"); err != nil && written[:2] != "{K" {
			t.Errorf("%s: %v", written, err)
		}
	}
}

func TestOnlyKeyVaultCanKeepASecret(t *testing.T) {
	checkRules(t,
		refused(step(""), "secrets: {A: {keyVault: https://example.com/secrets/a}}", "secrets.A.keyVault (protected): must be like https://VAULT"),
		refused(step(""), "secrets: {A: {keyVault: ''}}", "secrets.A.keyVault (protected): is required"),
		refused(step(""), "secrets: {A: {keyVault: https://kv.vault.azure.net/secrets/a, text: b}}", "secrets.A.text (protected): unknown key"),
	)
}

func TestOutputGoesToAContainerThatCanBeWritten(t *testing.T) {
	const account = "outputUri: https://acct.blob.core.windows.net"
	checkRules(t,
		allowed(step("")+account+"/logs/pool1/\ntrustedSources: https://example.com", ""),
		allowed(command, account+"/logs?sig=a"),
		allowed(command+account+"/logs", accountKey),
		allowed(step("")+"outputUri: https://127.0.0.1:1/acct/logs\nstorageEndpoints: https://127.0.0.1:1", ""),
		refused(step("")+"outputUri: https://example.com/logs", "", "outputUri: must be blob storage over HTTPS"),
		refused(step("")+"outputUri: http://acct.blob.core.windows.net/logs", "", "outputUri: must be blob storage over HTTPS"),
		refused(step("")+account+"/?sig=a", "", "outputUri: must be a container"),
		refused(step("")+account+"/logs%3Fsig=a", "", "outputUri: has a SAS without its ?"),
		refused(command+account+"/logs", "", "outputUri: needs a credential"),
		refused(step("")+"outputUri: https://other.blob.core.windows.net/logs", accountKey, "outputUri: needs a credential"),
	)
}

func TestArtifactsAreTrustedAsImagesAre(t *testing.T) {
	checkRules(t,
		allowed(step("files: [oci://acct.azurecr.io/a:1, oci://acct.azurecr.io/b:1]"), ""),
		allowed("stepsFrom: oci://r.example/a:1", "registries: {r.example: {}}"),
		refused(step("files: oci://r.example/a:1"), "", "steps[0].files[0]: r.example/a:1 is not in Azure Container Registry"),
		refused(step("files: oci://acct.azurecr.io/A"), "", "steps[0].files[0]: must be an image's name"),
		refused(step("files: {uri: oci://acct.azurecr.io/a, name: ../b}"), "", "steps[0].files[0].name: must be a file name"),
		refused(command+"fileUris: oci://acct.azurecr.io/a", "", "fileUris[0]: must be an http:// or https:// URL"),
	)
}

func TestALoginIsForTheRegistriesThatTheSettingsName(t *testing.T) {
	s := mustParse(t, `
trustedSources: [oci://a.azurecr.io/team, oci://trusted.example]
steps: [{name: a, run: b, registryLogin: true}, {name: b, run: b}]`, "registries: {own.example: {username: u, password: p}, open.example: {}, d.azurecr.cn: {}}")
	if diff := cmp.Diff([]string{"a.azurecr.io", "d.azurecr.cn", "own.example"}, s.Steps[0].LoginHosts); diff != "" || s.Steps[1].LoginHosts != nil {
		t.Error(diff, s.Steps[1].LoginHosts)
	}
	s = mustParse(t, "steps: [{name: a, run: b, registryLogin: true, files: oci://b.azurecr.io/x}, {name: b, pull: c.azurecr.io/x}]", "")
	if diff := cmp.Diff([]string{"b.azurecr.io", "c.azurecr.io"}, s.Steps[0].LoginHosts); diff != "" {
		t.Error(diff)
	}
	checkRules(t,
		refused(step("registryLogin: true"), "", "steps[0].registryLogin: has no registry to log in to"),
		refused("steps: {name: a, pull: a.azurecr.io/x, registryLogin: true}", "", "steps[0].registryLogin: goes with run"),
	)
}
