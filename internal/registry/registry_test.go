package registry

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

const (
	acr      = "x.azurecr.io"
	other    = "registry.example.com"
	password = "the-password"
)

var amd64 = v1.Platform{OS: "linux", Architecture: "amd64"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// bed is a client for which every host is one handler. A real registry cannot be made to misbehave in these ways.
type bed struct {
	*Client
	t         *testing.T
	metadata  *sim.Metadata
	authority *sim.Authority
	handler   http.Handler
	content   map[string][]byte // by tag or digest

	mu      sync.Mutex
	pauses  []time.Duration
	secrets map[string]string // what each host was sent in headers and bodies
}

func newBed(t *testing.T) *bed {
	b := &bed{t: t, metadata: sim.NewMetadata(), authority: must(sim.NewAuthority()), content: map[string][]byte{}, secrets: map[string]string{}}
	b.handler = http.HandlerFunc(b.serve)
	metadata := httptest.NewServer(b.metadata)
	t.Cleanup(metadata.Close)
	proxy := sim.NewProxy(sim.ProxyConfig{
		Authority: b.authority, Serves: func(*url.URL) bool { return true },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			b.mu.Lock()
			b.secrets[r.Host] += r.Header.Get("Authorization") + r.Header.Get("Referer") + r.PostFormValue("access_token") + r.PostFormValue("refresh_token")
			b.mu.Unlock()
			b.handler.ServeHTTP(w, r)
		}),
	})
	t.Cleanup(proxy.Close)
	id := settings.Identity{ClientID: b.metadata.Assign(sim.Identity{}).ClientID}
	s := &settings.Settings{
		Proxy: proxy.URL, CACertificates: []string{string(b.authority.PEM())}, ManagedIdentity: &id,
		Registries: map[string]settings.Registry{other: {Username: "me", Password: password}},
	}
	getenv := func(name string) string { return map[string]string{"AFTERBOOT_METADATA_ENDPOINT": metadata.URL}[name] }
	b.Client = New(Config{Settings: s, Web: web.Outside(s, getenv, func() (string, []string) { return "", nil }), Metadata: identity.NewService(getenv)})
	t.Cleanup(b.config.Web.Close)
	b.pause = func(_ context.Context, d time.Duration) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.pauses = append(b.pauses, d); len(b.pauses) > 20 {
			panic("it retries without end")
		}
	}
	b.content["1"] = b.content[b.image("amd64").Digest.String()]
	return b
}

func (b *bed) serve(w http.ResponseWriter, r *http.Request) {
	if content, ok := b.content[path.Base(r.URL.Path)]; ok {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	} else {
		http.NotFound(w, r)
	}
}

func (b *bed) put(content string) v1.Descriptor {
	d := Document{Content: []byte(content)}.Descriptor()
	b.content[d.Digest.String()] = []byte(content)
	return d
}

func (b *bed) image(architecture string) v1.Descriptor {
	config := b.put(fmt.Sprintf(`{"os": "linux", "architecture": %q}`, architecture))
	return b.put(fmt.Sprintf(`{"mediaType": %q, "config": {"mediaType": %q, "digest": %q}}`, types.OCIManifestSchema1, types.OCIConfigJSON, config.Digest))
}

// guarded asks for a login as challenge says, and takes any.
func (b *bed) guarded(challenge string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if (r.Host == acr || r.Host == other) && strings.HasPrefix(r.URL.Path, "/v2/") && r.Header.Get("Authorization") == "" {
			w.Header().Set("WWW-Authenticate", challenge)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next(w, r)
	}
}

func (b *bed) resolve(name string) (*Image, error) {
	return b.Resolve(b.t.Context(), must(trust.ParseImage(name)), amd64, nil, func(*failure.Error) {})
}

func (b *bed) download(dir string, blobs ...v1.Descriptor) (last fetch.Progress, err error) {
	layers := Image{Layers: blobs}.DistinctLayers()
	fetcher := fetch.New(fetch.Config{Machine: native.Machine(nil), Settings: b.config.Settings, Registry: b.Client, Web: b.config.Web, Metadata: b.config.Metadata})
	err = fetcher.EnsureLayers(b.t.Context(), must(trust.ParseImage(other+"/app")), layers, dir, func(p fetch.Progress) { last = p })
	return last, err
}

func (b *bed) wantFinal(err error, code failure.Code, phrase string) {
	b.t.Helper()
	if !failure.Has(err, code) || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), password) || len(b.pauses) > 0 {
		b.t.Errorf("got %v after %d pauses, want %s with %q at once", err, len(b.pauses), code, phrase)
	}
}

func TestTheMachinesPlatformIsChosenFromAnIndex(t *testing.T) {
	b := newBed(t)
	entry := func(architecture, platform string) string {
		return fmt.Sprintf(`{"digest": %q, "platform": %s}`, b.image(architecture).Digest, platform)
	}
	index := func(entries ...string) []byte {
		return fmt.Appendf(nil, `{"mediaType": %q, "manifests": [%s]}`, types.OCIImageIndex, strings.Join(entries, ","))
	}
	others := entry("arm64", `{"os": "linux", "architecture": "amd64", "variant": "v3"}`) + "," +
		entry("arm64", `{"os": "windows", "architecture": "amd64"}`) + "," + entry("", `{"os": "unknown", "architecture": "unknown"}`)
	for _, content := range [][]byte{index(others, entry("amd64", `{"os": "linux", "architecture": "amd64"}`)), index(entry("amd64", "null"))} {
		b.content["1"] = content
		image := must(b.resolve(other + "/app:1"))
		if image.Manifest.Descriptor().Digest != b.image("amd64").Digest || image.Digest() != b.put(string(content)).Digest.String() {
			t.Errorf("from %s it chose %s", content, image.Manifest.Content)
		}
	}
	b.content["1"] = index(others)
	_, err := b.resolve(other + "/app:1")
	if b.wantFinal(err, failure.PlatformMissing, "linux/amd64/v3, windows/amd64"); strings.Contains(err.Error(), "unknown") {
		t.Error(err)
	}
	_, err = b.resolve(other + "/app@" + b.image("arm64").Digest.String())
	b.wantFinal(err, failure.PlatformMissing, "is for linux/arm64")
}

func TestWhatIsNotTheNamedImageIsRefused(t *testing.T) {
	b := newBed(t)
	pin := b.image("arm64").Digest.String()
	b.content[pin] = b.content["1"]
	b.content["artifact"] = bytes.Replace(b.content["1"], []byte(types.OCIConfigJSON), []byte("application/vnd.oci.empty.v1+json"), 1)
	b.content["huge"] = make([]byte, maxDocument+1)
	for name, phrase := range map[string]string{"@" + pin: "has the digest", ":artifact": "not a container image", ":huge": "larger than 4 MiB"} {
		_, err := b.resolve(other + "/app" + name)
		b.wantFinal(err, failure.ImageInvalid, phrase)
	}
	_, err := b.resolve("untrusted.example.com/app:1")
	if b.wantFinal(err, failure.UntrustedSource, "pinned by digest"); len(b.secrets) != 1 {
		t.Errorf("it reached %v", b.secrets)
	}
}

func TestAPasswordIsTradedAtTheTokenServerThatTheRegistryNames(t *testing.T) {
	b := newBed(t)
	b.handler = b.guarded(`Bearer realm="https://auth.example.com/token",service="s"`, func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given == password && r.URL.RawQuery == "scope=repository%3Aapp%3Apull&service=s" {
			fmt.Fprint(w, `{"token": "t"}`)
		} else if r.Header.Get("Authorization") == "Bearer t" {
			b.serve(w, r)
		}
	})
	must(b.resolve(other + "/app:1"))
}

func TestNoCredentialGoesAstray(t *testing.T) {
	const bearer = `Bearer realm="https://%s/oauth2/token"`
	for name, c := range map[string]struct {
		host, challenge, redirected, to string
		phrase                          string // of the failure, if it fails
	}{
		"a blob at a subdomain":        {other, "Basic", "/blobs/", "https://cdn." + other, ""},
		"a blob at another port":       {other, "Basic", "/blobs/", "https://" + other + ":8443", ""},
		"a blob over HTTP":             {other, "Basic", "/blobs/", "http://cdn.example.com", "not HTTPS"},
		"a tag at a trusted registry":  {other, "Basic", "/manifests/", "https://y.azurecr.io", ""},
		"a tag elsewhere":              {other, "Basic", "/manifests/", "https://cdn.example.com", "not trusted"},
		"a redirected login":           {other, fmt.Sprintf(bearer, other), "/token", "https://cdn." + other, "no credential follows"},
		"a token server over HTTP":     {other, `Bearer realm="http://auth.example.com"`, "none", "", "cannot be used"},
		"a redirected exchange":        {acr, fmt.Sprintf(bearer, acr), "/exchange", "https://y.azurecr.io", "no credential follows"},
		"a redirected refresh token":   {acr, fmt.Sprintf(bearer, acr), "/token", "https://y.azurecr.io", "no credential follows"},
		"a token server that is alien": {acr, fmt.Sprintf(bearer, "azurecr.io.example.com"), "none", "", "not Azure Container Registry"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.handler = b.guarded(c.challenge, func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.Host == c.host && strings.Contains(r.URL.Path, c.redirected):
					http.Redirect(w, r, c.to+r.URL.Path+"?sig="+password, http.StatusTemporaryRedirect)
				case r.URL.Path == "/oauth2/exchange":
					fmt.Fprint(w, `{"refresh_token": "r"}`)
				default:
					b.serve(w, r)
				}
			})
			if _, err := b.resolve(c.host + "/app:1"); c.phrase != "" {
				b.wantFinal(err, failure.UntrustedSource, c.phrase)
			} else if err != nil || len(b.secrets) != 2 {
				t.Errorf("got %v from %v", err, b.secrets)
			}
			for host, sent := range b.secrets {
				if host != c.host && sent != "" {
					t.Errorf("%s was sent %q", host, sent)
				}
			}
		})
	}
}

func TestATagIsNotRedirectedOutOfATrustedPath(t *testing.T) {
	for _, c := range []struct {
		host, trusted, to string
		followed          bool
	}{
		{other, "/team", "/v2/team/moved/manifests/1", true},
		{"docker.io", "/team", "/v2/team/moved/manifests/1", true},
		{other, "/team", "/v2/elsewhere/app/manifests/1", false},
		{other, "/team", "/v2/team/%2e%2e/app/manifests/1", false},
		{other, "/team", "/files/1", false},
		{other, "", "https://cdn.example.com/v2/app@sha256:" + strings.Repeat("a", 64) + "/manifests/1", false},
	} {
		b := newBed(t)
		if c.trusted != "" {
			b.config.Settings.TrustedSources = []string{"oci://" + c.host + c.trusted}
		}
		b.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if path.Base(r.URL.Path) == "old" {
				http.Redirect(w, r, c.to, http.StatusTemporaryRedirect)
			} else {
				b.serve(w, r)
			}
		})
		if _, err := b.resolve(c.host + "/team/app:old"); (err == nil) != c.followed || err != nil && !failure.Has(err, failure.UntrustedSource) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestOnlyATokenForRegistriesIsAskedForWhateverACRAnswers(t *testing.T) {
	for audience, accepted := range map[string]bool{"https://containerregistry.azure.net": true, "https://management.azure.com/": false} {
		b := newBed(t)
		b.handler = b.exchanging(audience, http.StatusUnauthorized, "Invalid Audience")
		username, token, err := b.Login(t.Context(), acr)
		got := [2]string{username, token}
		if (got == [2]string{tokenUser, "r"}) != accepted || len(b.metadata.Requests()) != 1 {
			t.Errorf("%s: got %v, %v after %d tokens", audience, got, err, len(b.metadata.Requests()))
		}
	}
}

// exchanging takes the tokens of one audience.
func (b *bed) exchanging(audience string, status int, refusal string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := b.metadata.Verify(r.PostFormValue("access_token"), audience); err != nil {
			http.Error(w, fmt.Sprintf(`{"errors": [{"code": "UNAUTHORIZED", "message": %q}]}`, refusal), status)
		} else {
			fmt.Fprint(w, `{"refresh_token": "r"}`)
		}
	}
}

func TestARefusedOrMissingIdentityIsToldOfAnonymous(t *testing.T) {
	for _, code := range []failure.Code{failure.AccessDenied, failure.IdentityUnavailable} {
		b := newBed(t)
		b.handler = b.exchanging("another", http.StatusUnauthorized, "")
		if code == failure.IdentityUnavailable {
			b.config.Settings.ManagedIdentity.ClientID = "31b403aa-c364-4240-a7ff-d85fb6cd7232"
		}
		_, _, err := b.Login(t.Context(), acr)
		if !failure.Has(err, code) || !strings.Contains(failure.From(err).Advice, "{"+acr+": {anonymous: true}}") {
			t.Errorf("got %v, want %s", err, code)
		}
	}
}

func TestOnlyACRMakesItAskForAnIdentitysToken(t *testing.T) {
	b := newBed(t)
	b.config.Settings.Registries["public.azurecr.io"] = settings.Registry{Anonymous: true}
	for host, want := range map[string][2]string{other: {"me", password}, "public.azurecr.io": {}, "x.azurecr.io.example.com": {}, "x.azurecr.io:8443": {}} {
		username, password, err := b.Login(t.Context(), host)
		if got := [2]string{username, password}; got != want || err != nil || len(b.metadata.Requests()) > 0 {
			t.Errorf("%s: got %v, %v", host, got, err)
		}
	}
}

func TestThrottlingAndOutagesAreRetriedUnlessLookingAhead(t *testing.T) {
	b, answers := newBed(t), make(chan int, 4)
	b.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case status := <-answers:
			w.Header().Set("Retry-After", "30")
			http.Error(w, password, status)
		default:
			b.serve(w, r)
		}
	})
	answers <- http.StatusBadGateway
	b.config.Once = true
	_, err := b.resolve(other + "/app:1")
	b.wantFinal(err, failure.DownloadFailed, "502 Bad Gateway")

	answers <- http.StatusTooManyRequests
	answers <- http.StatusServiceUnavailable
	b.config.Once = false
	if must(b.resolve(other + "/app:1")); len(b.pauses) != 2 || b.pauses[0] < 30*time.Second {
		t.Errorf("it paused for %v", b.pauses)
	}
}

func TestADownloadEndsWithTheRightBytesOrFails(t *testing.T) {
	const content = "0123456789abcdefghij"
	cutFirst := func(changeLater func(*http.Request)) func(http.ResponseWriter, *http.Request, int) bool {
		return func(w http.ResponseWriter, r *http.Request, count int) bool {
			if count > 1 {
				changeLater(r)
				return false
			}
			w.Header().Set("Content-Length", "20")
			fmt.Fprint(w, content[:8])
			return true
		}
	}
	for name, c := range map[string]struct {
		onDisk string
		answer func(w http.ResponseWriter, r *http.Request, count int) (answered bool)
		ranges string // of each request
		code   failure.Code
	}{
		"what is there is used":         {onDisk: content},
		"a damaged file is redone":      {onDisk: strings.ToUpper(content), ranges: "[]"},
		"too long a file is redone":     {onDisk: content + "x", ranges: "[]"},
		"a cut is resumed":              {ranges: "[][bytes=8-19]", answer: cutFirst(func(*http.Request) {})},
		"a server may ignore the range": {ranges: "[][bytes=8-19]", answer: cutFirst(func(r *http.Request) { r.Header.Del("Range") })},
		"or send another": {ranges: "[][bytes=8-19][]", answer: cutFirst(func(r *http.Request) {
			r.Header.Set("Range", strings.Replace(r.Header.Get("Range"), "8", "3", 1))
		})},
		"a body without end is corrupt": {ranges: "[]", code: failure.ImageInvalid, answer: func(w http.ResponseWriter, _ *http.Request, _ int) bool {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, content)
			}
			return true
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, dir, ranges := newBed(t), t.TempDir(), ""
			blob := b.put(content)
			must(0, os.WriteFile(fetch.LayerPath(dir, blob.Digest.Hex), []byte(c.onDisk), 0o600))
			b.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				b.mu.Lock()
				ranges += "[" + r.Header.Get("Range") + "]"
				count := strings.Count(ranges, "[")
				b.mu.Unlock()
				if c.answer == nil || !c.answer(w, r, count) {
					b.serve(w, r)
				}
			})
			last, err := b.download(dir, blob, blob)
			got := string(must(os.ReadFile(fetch.LayerPath(dir, blob.Digest.Hex))))
			if c.code != 0 && (!failure.Has(err, c.code) || got != "") || c.code == 0 && (err != nil || got != content || (ranges != "" && last.Total != 20)) || ranges != c.ranges {
				t.Errorf("got %q, %+v and %v after the requests %s", got, last, err, ranges)
			}
		})
	}
}

func TestALargeLayerComesAsRangesAfterOneLoginAndOneRedirect(t *testing.T) {
	b, dir := newBed(t), t.TempDir()
	content := strings.Repeat("0123456789abcde", 1<<19)
	blob := b.put(content)
	var logins, redirects, ranges atomic.Int32
	b.handler = b.guarded(`Bearer realm="https://auth.example.com/token"`, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token":
			logins.Add(1)
			fmt.Fprint(w, `{"token": "t"}`)
		case r.Host == other:
			redirects.Add(1)
			http.Redirect(w, r, "https://cdn.example.com"+r.URL.Path, http.StatusTemporaryRedirect)
		default:
			ranges.Add(1)
			b.serve(w, r)
		}
	})
	last := must(b.download(dir, blob))
	if string(must(os.ReadFile(fetch.LayerPath(dir, blob.Digest.Hex)))) != content || last.Done != blob.Size {
		t.Errorf("the layer is not whole at %+v", last)
	}
	if logins.Load() != 1 || redirects.Load() != 1 || ranges.Load() != 8 || b.secrets["cdn.example.com"] != "" {
		t.Errorf("%d logins, %d redirects and %d ranges, and the hosts were sent %q", logins.Load(), redirects.Load(), ranges.Load(), b.secrets)
	}
}

func TestTheRegistryIsAskedAgainOnceThePlaceThatItNamedRefuses(t *testing.T) {
	b := newBed(t)
	blob, image := b.put("content"), must(trust.ParseImage(other+"/app"))
	var signature atomic.Int32
	b.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch valid := fmt.Sprint("sig=", signature.Load()); {
		case r.Host == other:
			http.Redirect(w, r, "https://cdn.example.com"+r.URL.Path+"?"+valid, http.StatusTemporaryRedirect)
		case r.URL.RawQuery != valid:
			w.WriteHeader(http.StatusForbidden)
		default:
			b.serve(w, r)
		}
	})
	for range 2 {
		resp, err := b.Blob(t.Context(), image, blob.Digest.Hex, "bytes=3-")
		if err != nil || string(must(io.ReadAll(resp.Body))) != "tent" {
			t.Fatalf("got %v", err)
		}
		resp.Body.Close()
		signature.Add(1)
	}
}

func TestARedirectIsJudgedByItsOwnHostAndNeverAsDockerHub(t *testing.T) {
	for _, to := range []string{"mirror", "mirror:443", "MIRROR", "mirror:5000", "mirror.example"} {
		for source, trusted := range map[string]bool{"oci://" + to: true, "oci://docker.io": false} {
			b := newBed(t)
			b.config.Settings.TrustedSources = []string{"oci://" + other, source}
			b.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Host == other {
					http.Redirect(w, r, "https://"+to+r.URL.Path, http.StatusTemporaryRedirect)
				} else {
					b.serve(w, r)
				}
			})
			if _, err := b.resolve(other + "/app:1"); trusted && err != nil || !trusted && !failure.Has(err, failure.UntrustedSource) {
				t.Errorf("to %s, trusting %s: got %v", to, source, err)
			}
		}
	}
}

func TestALoginGoesOnlyToTheOneWordHostThatItIsFor(t *testing.T) {
	s, err := settings.Parse(settings.Sections{
		Public:    []byte(`steps: [{name: a, pull: "mirror:443/app:1"}]`),
		Protected: []byte(`registries: {"mirror:443": {username: me, password: ` + password + `}}`),
	})
	if err != nil {
		t.Fatal(err)
	}
	for name, sent := range map[string]bool{"mirror:443/app:1": true, "mirror/app:1": false, "mirror:5000/app:1": false} {
		b := newBed(t)
		b.config.Settings.Registries = s.Registries
		b.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, got, _ := r.BasicAuth(); got == password {
				b.serve(w, r)
				return
			}
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		})
		if _, err := b.resolve(name); (err == nil) != sent {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
