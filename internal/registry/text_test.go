package registry

import (
	"errors"
	"flag"
	"maps"
	"net/http"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/settings"
)

func TestAnyLoginArrivesAsItIsInOneHeader(t *testing.T) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		t.Fatal(err)
	}
	for _, challenge := range []string{"Basic", `Bearer realm="https://` + other + `/token"`} {
		b := newBed(t)
		var sent http.Header
		b.handler = b.guarded(challenge, func(w http.ResponseWriter, r *http.Request) {
			if _, _, ok := r.BasicAuth(); ok {
				b.mu.Lock()
				sent = r.Header.Clone()
				b.mu.Unlock()
			}
			if r.URL.Path == "/token" {
				_, _ = w.Write([]byte(`{"token": "opaque"}`))
			} else {
				b.serve(w, r)
			}
		})
		rapid.Check(t, func(t *rapid.T) {
			login := settings.Registry{Username: mutate.Text().Draw(t, "username"), Password: mutate.Text().Draw(t, "password")}
			b.config.Settings.Registries[other], sent = login, nil
			b.forgetTokens()
			if _, err := b.resolve(other + "/app:1"); err != nil {
				t.Fatal(err)
			}
			b.mu.Lock()
			defer b.mu.Unlock()
			if user, secret, _ := (&http.Request{Header: sent}).BasicAuth(); user+":"+secret != login.Username+":"+login.Password {
				t.Errorf("the registry got %q and %q", user, secret)
			}
			sent.Del("Accept") // which only a manifest's request has
			if names := slices.Sorted(maps.Keys(sent)); !slices.Equal(names, []string{"Authorization", "User-Agent"}) {
				t.Errorf("the headers are %q", names)
			}
		})
	}
}
