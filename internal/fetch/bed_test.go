package fetch

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

// Every secret in these tests holds "canary", which no message may.
const (
	someSAS  = "?sv=2022-11-02&sp=r&se=2999-01-01&sig=canary"
	objectID = "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee"
)

var (
	someToken = base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"RS256"}`)) + "." + base64.RawURLEncoding.EncodeToString([]byte(`{"oid":"`+objectID+`"}`)) + ".canary00"
	someKey   = "canary00"
)

// server answers with its handlers in turn, repeating the last, and remembers the requests.
type server struct {
	*httptest.Server
	mu       sync.Mutex
	handlers []http.HandlerFunc
	requests []*http.Request
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, r.Clone(context.Background()))
	handler := s.handlers[0]
	if len(s.handlers) > 1 {
		s.handlers = s.handlers[1:]
	}
	s.mu.Unlock()
	if span := r.Header.Get("X-Ms-Range"); span != "" {
		r.Header.Set("Range", span)
	}
	handler(w, r)
}

func (s *server) answer(handlers ...http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers = handlers
}

func (s *server) seen() []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// sent returns each request's values of the headers, run together.
func (s *server) sent(headers ...string) []string {
	var all []string
	for _, r := range s.seen() {
		var values strings.Builder
		for _, header := range headers {
			values.WriteString(r.Header.Get(header))
		}
		all = append(all, values.String())
	}
	return all
}

func (s *server) file(name string) settings.File {
	bare, _, _ := strings.Cut(name, "?")
	return settings.File{URI: s.URL + "/" + name, Name: path.Base(bare)}
}

func (s *server) authority() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))
}

// bed is a Fetcher's world: blob storage, a trusted web server and a metadata service, on loopback.
type bed struct {
	*testing.T
	blobs, web, metadata *server
	settings             *settings.Settings
	env                  map[string]string
	cacheDir, boot       string
	readOnly             bool
	routes               map[string]string // the only addresses that can be dialled, and where they lead

	mu      sync.Mutex // for pauses
	pauses  []time.Duration
	reports []Progress
}

func newBed(t *testing.T) *bed {
	b := &bed{T: t, cacheDir: filepath.Join(t.TempDir(), "state", "cache"), boot: "first", routes: map[string]string{}}
	b.blobs, b.web, b.metadata = b.serveTLS(), b.serveTLS(), b.servePlain()
	b.metadata.answer(grant)
	b.env = map[string]string{"AFTERBOOT_METADATA_ENDPOINT": b.metadata.URL}
	b.settings = &settings.Settings{
		Steps:            []settings.Step{{Name: "a", Run: "true"}},
		ManagedIdentity:  &settings.Identity{},
		StorageEndpoints: []string{b.blobs.URL},
		TrustedSources:   []string{b.blobs.URL, b.web.URL},
		CACertificates:   []string{b.blobs.authority()},
	}
	return b
}

func (b *bed) serveTLS() *server   { return b.serve((*httptest.Server).StartTLS) }
func (b *bed) servePlain() *server { return b.serve((*httptest.Server).Start) }

func (b *bed) serve(start func(*httptest.Server)) *server {
	s := &server{handlers: []http.HandlerFunc{content("hello")}}
	s.Server = httptest.NewUnstartedServer(s)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	start(s.Server)
	b.Cleanup(s.Close)
	b.routes[s.Listener.Addr().String()] = s.Listener.Addr().String()
	return s
}

func (b *bed) useCustomScript() {
	b.settings.Steps, b.settings.TrustedSources, b.settings.CommandToExecute = nil, nil, "true"
}

func (b *bed) useKey() {
	b.settings.ManagedIdentity, b.settings.StorageAccountName, b.settings.StorageAccountKey = nil, "acct", someKey
}

func (b *bed) getenv(name string) string { return b.env[name] }

// fetcher returns a new Fetcher that records its pauses instead of taking them,
// and that can reach no server but the bed's.
func (b *bed) fetcher() *Fetcher {
	outside := web.Outside(b.settings, b.getenv, func() (string, []string) { return "", nil })
	f := New(Config{Machine: native.Machine(nil), Settings: b.settings, CacheDir: b.cacheDir, Boot: b.boot, ReadOnly: b.readOnly, Web: outside, Metadata: identity.NewService(b.getenv)})
	b.Cleanup(outside.Close)
	f.pause = func(_ context.Context, d time.Duration) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.pauses = append(b.pauses, d); len(b.pauses) > 50 {
			b.Fatalf("still retrying: %v", b.obstacles())
		}
	}
	if f.now = b.now; f.identity != nil {
		f.identity.Now = b.now
	}
	outside.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if b.routes[address] == "" {
			return nil, errors.New("no route to " + address)
		}
		return new(net.Dialer).DialContext(ctx, network, b.routes[address])
	}
	return f
}

// now is the time as it would be if the pauses had been taken.
func (b *bed) now() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	for _, pause := range b.pauses {
		now = now.Add(pause)
	}
	return now
}

func (b *bed) report(p Progress) {
	if p.Obstacle != nil {
		b.wantNoSecret(p.Obstacle)
	}
	b.reports = append(b.reports, p)
}

func (b *bed) obstacles() []*failure.Error {
	var all []*failure.Error
	for _, p := range b.reports {
		if p.Obstacle != nil {
			all = append(all, p.Obstacle)
		}
	}
	return all
}

// get takes a file all the way into the cache, as for a new request, and returns what is there.
func (b *bed) get(file settings.File) (string, error) {
	f := b.fetcher()
	digest, err := f.Digest(b.Context(), file, true, b.report)
	if err == nil {
		err = f.Ensure(b.Context(), file, digest, b.report)
	}
	if err != nil {
		return "", err
	}
	return string(must(os.ReadFile(b.cached(digest)))), nil
}

func (b *bed) cached(digest string) string { return filepath.Join(b.cacheDir, contentName(digest)) }

func (b *bed) cacheNames() []string {
	entries, _ := os.ReadDir(b.cacheDir)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (b *bed) wantContent(file settings.File, want string) {
	b.Helper()
	if got, err := b.get(file); got != want || err != nil {
		b.Fatalf("got %.40q, %v; want %.40q", got, err, want)
	}
}

// wantRefusal checks that getting the file fails without a retry, and leaves nothing in the cache.
func (b *bed) wantRefusal(file settings.File, code failure.Code, phrases ...string) {
	b.Helper()
	_, err := b.get(file)
	b.wantFailure(err, code, phrases...)
	if len(b.pauses) > 0 || len(b.cacheNames()) > 0 {
		b.Errorf("paused %v and cached %v", b.pauses, b.cacheNames())
	}
}

func (b *bed) wantFailure(err error, code failure.Code, phrases ...string) {
	b.Helper()
	f, ok := errors.AsType[*failure.Error](err)
	if !ok || f.Code != code || f.Advice == "" {
		b.Fatalf("got %#v, want %v with advice", err, code)
	}
	b.wantNoSecret(f)
	for _, phrase := range phrases {
		if !strings.Contains(f.Cause+" "+f.Advice, phrase) {
			b.Errorf("%q is not in: %s. %s", phrase, f.Cause, f.Advice)
		}
	}
}

func (b *bed) wantNoSecret(f *failure.Error) {
	b.Helper()
	if text := f.Cause + f.Advice; strings.Contains(text, "canary") || strings.Contains(text, "?") {
		b.Errorf("a secret or a query is in: %s", text)
	}
}

func want[T comparable](t testing.TB, got []T, wanted ...T) {
	t.Helper()
	if !slices.Equal(got, wanted) {
		t.Errorf("got %#v, want %#v", got, wanted)
	}
}

// eachServer runs a test through the blob SDK and through a plain GET.
func eachServer(t *testing.T, test func(*bed, *server)) {
	t.Run("blob", func(t *testing.T) { b := newBed(t); test(b, b.blobs) })
	t.Run("web", func(t *testing.T) { b := newBed(t); test(b, b.web) })
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func digestOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

func etagOf(text string) string { return `"` + digestOf(text)[:8] + `"` }

func pinned(file settings.File, text string) settings.File {
	file.SHA256 = digestOf(text)
	return file
}
