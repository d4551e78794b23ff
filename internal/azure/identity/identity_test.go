package identity

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

const (
	someGUID = "11111111-2222-3333-4444-555555555555"
	tokenOID = "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee"
)

func tokenWith(claims string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"RS256"}`)) + "." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
}

// grant answers with a token.
func grant(token string, seconds int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":"%d","token_type":"Bearer"}`, token, seconds)
	}
}

func endpoint(value string) func(string) string {
	return func(name string) string { return map[string]string{endpointVariable: value}[name] }
}

func clientOf(id settings.Identity, base string) *Client {
	return NewService(endpoint(base)).Identity(&id)
}

func serve(t *testing.T, handler http.HandlerFunc) (base string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func unavailable(t *testing.T, err error, transient bool) *failure.Error {
	t.Helper()
	f, ok := errors.AsType[*failure.Error](err)
	if !ok || f.Code != failure.IdentityUnavailable || f.Advice == "" {
		t.Fatalf("got %#v, want IdentityUnavailable with advice", err)
	}
	if _, is := errors.AsType[*retry.Obstacle](err); is != transient {
		t.Fatalf("%v: transient is %v, want %v", err, is, transient)
	}
	return f
}

func TestTheRequestIsTheRealOneForEveryKindOfIdentity(t *testing.T) {
	const resource = "/subscriptions/s/resourceGroups/g/providers/Microsoft.ManagedIdentity/userAssignedIdentities/a b"
	for _, c := range []struct {
		id                        settings.Identity
		audience, key, value, who string
	}{
		{settings.Identity{}, StorageAudience, "", "", "the system-assigned identity (object id " + tokenOID + ")"},
		{settings.Identity{ClientID: someGUID}, "https://vault.azure.net", "client_id", someGUID, "the identity with client id " + someGUID + " (object id " + tokenOID + ")"},
		{settings.Identity{ObjectID: someGUID}, StorageAudience, "object_id", someGUID, "the identity with object id " + someGUID},
		{settings.Identity{ResourceID: resource}, StorageAudience, "msi_res_id", resource, "the identity " + resource + " (object id " + tokenOID + ")"},
	} {
		t.Run(c.key, func(t *testing.T) {
			token := tokenWith(`{"oid":"` + tokenOID + `"}`)
			want := url.Values{"api-version": {"2018-02-01"}, "resource": {c.audience}}
			if c.key != "" {
				want.Set(c.key, c.value)
			}
			base, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/under/metadata/identity/oauth2/token" || r.Header.Get("Metadata") != "true" {
					t.Errorf("got %s with headers %v", r.URL.Path, r.Header)
				}
				if diff := cmp.Diff(want, r.URL.Query()); diff != "" {
					t.Error(diff)
				}
				grant(token, 60)(w, r)
			})
			client := clientOf(c.id, base+"/under/")
			if got, err := client.Token(t.Context(), c.audience); got != token || err != nil {
				t.Fatalf("got %q, %v", got, err)
			}
			if client.String() != c.who {
				t.Errorf("described as %q, want %q", client, c.who)
			}
		})
	}
}

func TestALastingTokenIsAskedForOnce(t *testing.T) {
	base, requests := serve(t, grant("opaque", 3600))
	client := clientOf(settings.Identity{ClientID: uuid.NewString()}, base)
	for range 3 {
		if got, err := client.Token(t.Context(), StorageAudience); got != "opaque" || err != nil {
			t.Fatalf("got %q, %v", got, err)
		}
	}
	if requests.Load() != 1 {
		t.Errorf("made %d requests", requests.Load())
	}
}

func TestEachStatusIsTransientOrFinalAfterOneRequest(t *testing.T) {
	for status, transient := range map[int]bool{
		404: true, 408: true, 410: true, 429: true, 500: true, 503: true,
		400: false, 401: false, 403: false, 302: false,
	} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			base, requests := serve(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", "7")
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(status)
				fmt.Fprint(w, `{"error":"x","error_description":"Some reason.\r\nTrace ID: 1"}`)
			})
			_, err := clientOf(settings.Identity{}, base).Token(t.Context(), StorageAudience)
			want := fmt.Sprintf("cannot get a token for the system-assigned identity: the metadata service answered %d (Some reason)", status)
			if f := unavailable(t, err, transient); f.Cause != want {
				t.Errorf("got %q, want %q", f.Cause, want)
			}
			if e, ok := errors.AsType[*retry.Obstacle](err); ok && e.Wait != 7*time.Second {
				t.Errorf("Retry-After is %v", e.Wait)
			}
			if requests.Load() != 1 {
				t.Errorf("made %d requests", requests.Load())
			}
		})
	}
}

func TestAdviceFitsTheKindOfIdentityThatIsMissing(t *testing.T) {
	base, _ := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadRequest) })
	for id, want := range map[settings.Identity]string{
		{}:                   "Give the VM a system-assigned identity",
		{ClientID: someGUID}: "Assign that identity to the VM",
	} {
		_, err := clientOf(id, base).Token(t.Context(), StorageAudience)
		if f := unavailable(t, err, false); !strings.HasPrefix(f.Advice, want) {
			t.Errorf("%v: got %q", id, f.Advice)
		}
	}
}

func TestABrokenConnectionIsTransient(t *testing.T) {
	for _, sent := range []string{"", `{"access_token":"`} {
		base, _ := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			if sent != "" {
				fmt.Fprint(w, sent)
				w.(http.Flusher).Flush()
			}
			panic(http.ErrAbortHandler)
		})
		_, err := clientOf(settings.Identity{}, base).Token(t.Context(), StorageAudience)
		if f := unavailable(t, err, true); !strings.Contains(f.Cause, "did not answer") {
			t.Errorf("got %q", f.Cause)
		}
	}
}

func TestAnUnusableAnswerIsNotQuoted(t *testing.T) {
	for _, body := range []string{`<html>canary`, `{"access_token":"canary","expires_in":"soon"}`, `{"expires_in":"60"}`} {
		base, _ := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
		_, err := clientOf(settings.Identity{}, base).Token(t.Context(), StorageAudience)
		if f := unavailable(t, err, false); !strings.HasSuffix(f.Cause, "answer holds no token") || strings.Contains(f.Cause, "canary") {
			t.Errorf("%s: got %q", body, f.Cause)
		}
	}
}

func TestAnEndedContextIsNotBlamedOnTheIdentity(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	base, _ := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	_, err := clientOf(settings.Identity{}, base).Token(ctx, StorageAudience)
	if _, blamed := errors.AsType[*failure.Error](err); blamed || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAMalformedEndpointIsRefusedRatherThanIgnored(t *testing.T) {
	for _, value := range []string{"127.0.0.1:1", "ftp://127.0.0.1:1", "http://", "/"} {
		if _, err := clientOf(settings.Identity{}, value).Token(t.Context(), StorageAudience); err == nil || !strings.Contains(err.Error(), endpointVariable) {
			t.Errorf("%q: got %v", value, err)
		}
	}
}

func TestOnlyAWellFormedObjectIDIsShown(t *testing.T) {
	for _, token := range []string{"opaque", "a.!.c", tokenWith(`[]`), tokenWith(`{}`), tokenWith(`{"oid":"two\nlines"}`)} {
		base, _ := serve(t, grant(token, 60))
		client := clientOf(settings.Identity{}, base)
		if _, err := client.Token(t.Context(), StorageAudience); err != nil || client.String() != "the system-assigned identity" {
			t.Errorf("%q gave %q, %v", token, client, err)
		}
	}
}

func TestAnIdentityHasOneClient(t *testing.T) {
	service := NewService(endpoint("http://127.0.0.1:1"))
	system, assigned := service.Identity(nil), service.Identity(&settings.Identity{ClientID: someGUID})
	if system != service.Identity(&settings.Identity{}) || assigned != service.Identity(&settings.Identity{ClientID: someGUID}) || system == assigned {
		t.Error("an identity has two clients, or two identities have one")
	}
}
