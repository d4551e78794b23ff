package vault_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/azure/vault"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

const (
	tokenURL = "https://kv.vault.azure.net/secrets/token"
	canary   = "canary-of-the-vault"
)

// bed has the secret TOKEN in a vault behind a proxy that answers for every host.
type bed struct {
	*sim.Vault
	metadata *sim.Metadata
	settings *settings.Settings
	getenv   func(string) string
	instead  atomic.Pointer[http.HandlerFunc]
}

func newBed(t *testing.T) *bed {
	authority, err := sim.NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	b := &bed{metadata: sim.NewMetadata()}
	b.Vault = sim.NewVault(b.metadata)
	b.Set("token", canary)
	service := httptest.NewServer(b.metadata)
	t.Cleanup(service.Close)
	proxy := sim.NewProxy(sim.ProxyConfig{
		Authority: authority, Serves: func(*url.URL) bool { return true },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if handler := b.instead.Load(); handler != nil {
				(*handler)(w, r)
			} else {
				b.ServeHTTP(w, r)
			}
		}),
	})
	t.Cleanup(proxy.Close)
	b.getenv = func(name string) string { return map[string]string{"AFTERBOOT_METADATA_ENDPOINT": service.URL}[name] }
	b.settings = &settings.Settings{
		Proxy: proxy.URL, CACertificates: []string{string(authority.PEM())},
		// The SDK keeps tokens for the whole process, so each test has an identity of its own.
		ManagedIdentity: &settings.Identity{ClientID: b.metadata.Assign(sim.Identity{}).ClientID},
		Secrets:         map[string]settings.Secret{"TOKEN": {KeyVault: tokenURL}, "PLAIN": {Text: "written"}},
	}
	return b
}

func (b *bed) secrets() *vault.Secrets {
	return vault.New(b.config())
}

func (b *bed) config() vault.Config {
	return vault.Config{Settings: b.settings, Web: web.Outside(b.settings, b.getenv, func() (string, []string) { return "", nil }), Metadata: identity.NewService(b.getenv)}
}

func (b *bed) answer(handler http.HandlerFunc) { b.instead.Store(&handler) }

func wantValue(t *testing.T, s *vault.Secrets, name, want string) {
	t.Helper()
	if got, err := s.Value(t.Context(), name, nil); got != want || err != nil {
		t.Errorf("%s is %q, %v; want %q", name, got, err, want)
	}
}

func wantFailure(t *testing.T, err error, mayPass bool, code failure.Code, phrase string) {
	t.Helper()
	_, isObstacle := errors.AsType[*retry.Obstacle](err)
	why, ok := errors.AsType[*failure.Error](err)
	if !ok || isObstacle != mayPass || why.Code != code || !strings.Contains(why.Cause+why.Advice, phrase) || strings.Contains(why.Cause, canary) {
		t.Errorf("got %#v (may pass: %t), want %s with %q", why, isObstacle, code, phrase)
	}
}

func TestASecretIsReadWhenFirstNeededAndOnlyOnce(t *testing.T) {
	b := newBed(t)
	b.settings.Secrets["ALIAS"] = settings.Secret{KeyVault: tokenURL}
	s := b.secrets()
	wantValue(t, s, "PLAIN", "written")
	if len(b.Requests()) > 0 || slices.Contains(s.Known(), canary) {
		t.Fatal("it was read before it was needed")
	}
	var readers sync.WaitGroup
	for _, name := range []string{"TOKEN", "TOKEN", "ALIAS"} {
		readers.Go(func() { wantValue(t, s, name, canary) })
	}
	readers.Wait()
	b.Set("token", "rotated")
	wantValue(t, s, "TOKEN", canary)
	if len(b.Requests()) != 1 || !slices.Contains(s.Known(), canary) {
		t.Errorf("%v were asked, and %q are known", b.Requests(), s.Known())
	}
	wantValue(t, b.secrets(), "TOKEN", "rotated")
}

func TestEveryCloudIsReadWithItsOwnAudienceAndByVersion(t *testing.T) {
	b, version := newBed(t), strings.Repeat("ab", 16)
	b.Set("token/"+version, "older")
	for _, cloud := range []string{"vault.azure.net", "vault.usgovcloudapi.net", "vault.azure.cn"} {
		b.settings.Secrets["TOKEN"] = settings.Secret{KeyVault: "https://kv." + cloud + "/secrets/token/" + version}
		wantValue(t, b.secrets(), "TOKEN", "older")
	}
}

func TestWithoutAnIdentityInTheSettingsTheSystemsReads(t *testing.T) {
	b := newBed(t)
	b.settings.ManagedIdentity = nil
	b.answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	_, err := b.secrets().Try(t.Context(), "TOKEN")
	wantFailure(t, err, true, failure.AccessDenied, "the system-assigned identity (object id ")
}

func TestRefusalsAreExplainedAndOnlySomeMayPass(t *testing.T) {
	b := newBed(t)
	for _, c := range []struct {
		status  int
		inner   string
		mayPass bool
		code    failure.Code
		phrase  string
	}{
		{403, "ForbiddenByRbac", true, failure.AccessDenied, "Key Vault Secrets User"},
		{403, "AccessDenied", true, failure.AccessDenied, b.settings.ManagedIdentity.ClientID},
		{403, "ForbiddenByFirewall", true, failure.AccessDenied, "firewall"},
		{429, "Throttled", true, failure.VaultFailed, "429 Throttled"},
		{503, "echo of " + canary, true, failure.VaultFailed, "503"},
		{403, "SecretDisabled", false, failure.SecretNotFound, "Enable the secret"},
		{404, "SecretNotFound", false, failure.SecretNotFound, tokenURL},
		{401, "Unauthorized", false, failure.AccessDenied, "same tenant"},
		{400, "BadParameter", false, failure.VaultFailed, "400 BadParameter"},
	} {
		b.Refuse(c.status, c.inner)
		_, err := b.secrets().Try(t.Context(), "TOKEN")
		wantFailure(t, err, c.mayPass, c.code, c.phrase)
	}
}

func TestAnAnswerThatCannotBeUsedIsNotQuoted(t *testing.T) {
	b := newBed(t)
	for body, mayPass := range map[string]bool{
		`{"value": "` + canary: true, `{"value": ["` + canary + `"]}`: true, `{}`: true, `{"value": "` + canary + `\u0000"}`: false,
	} {
		b.answer(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
		_, err := b.secrets().Try(t.Context(), "TOKEN")
		wantFailure(t, err, mayPass, failure.VaultFailed, "the secret TOKEN")
	}
}

func TestNeitherARedirectNorAChallengeSteersTheToken(t *testing.T) {
	for _, c := range []struct {
		status        int
		header, value string
	}{
		{307, "Location", "https://other.vault.azure.net/secrets/token"},
		{401, "WWW-Authenticate", `Bearer authorization="https://login.example/tenant", resource="https://azure.net"`},
		{401, "WWW-Authenticate", `Bearer authorization="x", resource="https://vault.azure.net"`},
	} {
		b := newBed(t)
		var asked atomic.Int32
		b.answer(func(w http.ResponseWriter, _ *http.Request) {
			asked.Add(1)
			w.Header().Set(c.header, c.value)
			w.WriteHeader(c.status)
		})
		_, err := b.secrets().Value(t.Context(), "TOKEN", nil)
		if tokens := b.metadata.Requests(); err == nil || asked.Load() != 1 || len(tokens) != 1 || tokens[0].Resource != "https://vault.azure.net" {
			t.Errorf("%s: got %v after %d requests and %d tokens", c.value, err, asked.Load(), len(tokens))
		}
	}
}

func TestAnObstacleIsShownUntilItPasses(t *testing.T) {
	b := newBed(t)
	b.Refuse(http.StatusForbidden, "ForbiddenByRbac")
	var shown []bool
	value, err := b.secrets().Value(t.Context(), "TOKEN", func(p fetch.Progress) {
		if shown = append(shown, p.Obstacle != nil); p.Obstacle != nil {
			b.Refuse(0, "")
		}
	})
	if value != canary || err != nil || !slices.Equal(shown, []bool{false, true, false}) {
		t.Errorf("got %q, %v, with obstacles %v", value, err, shown)
	}
}

func TestRecallGivesUpWithoutSpoilingALaterRead(t *testing.T) {
	b, all := newBed(t), func(string) bool { return true }
	b.Refuse(http.StatusNotFound, "SecretNotFound")
	s := b.secrets()
	for range 10 {
		s.Recall(t.Context(), all)
	}
	if len(b.Requests()) != 3 {
		t.Errorf("it asked %d times", len(b.Requests()))
	}
	b.Refuse(0, "")
	wantValue(t, s, "TOKEN", canary)
}

func TestAReadThatHangsHoldsNobodyElseBeyondTheirContext(t *testing.T) {
	b := newBed(t)
	ctx, cancel := context.WithCancel(t.Context())
	b.answer(func(_ http.ResponseWriter, r *http.Request) { cancel(); <-r.Context().Done() })
	s := b.secrets()
	go s.Try(t.Context(), "TOKEN") //nolint:errcheck // it ends with the test
	<-ctx.Done()
	_, err := s.Try(ctx, "TOKEN")
	wantFailure(t, err, true, failure.VaultFailed, "no answer yet")
}
