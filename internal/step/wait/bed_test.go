package wait

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/azure/vault"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

const (
	vmID     = "5c08b38e-4d57-4c23-ac45-aca61037f084"
	vmName   = "pool a&b/0"
	success  = `{"result": "success"}`
	patience = time.Minute // only a failing test spends it
)

var errReboot = errors.New("the machine is going down")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s", what)
		}
	}
}

func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in %q", phrase, text)
		}
	}
}

// peer is a server whose behaviour a test can change, and which remembers what it was sent.
type peer struct {
	*httptest.Server
	mu       sync.Mutex
	handler  http.HandlerFunc
	requests []received
}

type received struct {
	uri    string
	header http.Header
	body   []byte
}

func newPeer(t *testing.T, handler http.HandlerFunc) *peer {
	p := &peer{handler: handler}
	p.Server = httptest.NewServer(p)
	t.Cleanup(p.Close)
	return p
}

func (p *peer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	p.mu.Lock()
	p.requests = append(p.requests, received{r.RequestURI, r.Header, body})
	handler := p.handler
	p.mu.Unlock()
	handler(w, r)
}

func (p *peer) set(handler http.HandlerFunc) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.handler = handler
}

func (p *peer) seen() []received {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests
}

func (p *peer) await(t *testing.T, count int) []received {
	t.Helper()
	eventually(t, fmt.Sprint(count, " requests"), func() bool { return len(p.seen()) >= count })
	return p.seen()
}

// says answers with a status, a body, and headers in pairs.
func says(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

var instance = says(http.StatusOK, fmt.Sprintf(`{"compute": {"vmId": %q, "name": %q},
	"network": {"interface": [{"ipv4": {"ipAddress": [{"privateIpAddress": "127.0.0.1"}]}}]}}`, vmID, vmName))

func newBook(t *testing.T) (book Book, dir string) {
	dir = t.TempDir()
	store, err := store.Create(store.Home{StateDir: dir, RunDir: dir}.Place(listname.Default), "vm")
	must(t, err)
	var mu sync.Mutex
	return Book{Store: store, Lock: func(fn func() error) error {
		mu.Lock()
		defer mu.Unlock()
		return fn()
	}}, dir
}

// bed is a step named gate, with servers for it to talk to. Pauses between tries are cut short.
type bed struct {
	Action
	Settings                 *settings.Settings
	t                        *testing.T
	dir                      string
	metadata, receiver, blob *peer
}

func newBed(t *testing.T) *bed {
	t.Parallel()
	b := &bed{t: t, metadata: newPeer(t, instance), receiver: newPeer(t, says(http.StatusAccepted, "")), blob: newPeer(t, http.NotFound)}
	b.Book, b.dir = newBook(t)
	b.Step, b.Settings, b.VMID = settings.Step{Name: "gate", Wait: &settings.Wait{}}, &settings.Settings{}, "own-id"
	getenv := func(name string) string {
		return map[string]string{"AFTERBOOT_METADATA_ENDPOINT": b.metadata.URL}[name]
	}
	b.Web, b.Metadata = web.Outside(b.Settings, getenv, func() (string, []string) { return "", nil }), identity.NewService(getenv)
	t.Cleanup(b.Web.Close)
	b.Fetcher = fetch.New(fetch.Config{Machine: native.Machine(nil), Settings: b.Settings, Web: b.Web, Metadata: b.Metadata})
	b.Secrets = vault.New(vault.Config{Settings: b.Settings, Web: b.Web, Metadata: b.Metadata})
	b.pause = func(ctx context.Context, d time.Duration) { retry.Pause(ctx, d/500) }
	return b
}

func newListeningBed(t *testing.T) *bed {
	b := newBed(t)
	b.Step.Wait.Notify, b.Step.Wait.Listen = b.receiver.URL, ":0"
	return b
}

func (b *bed) start(serial int) *run { return start(b.t, b.Action, 1, serial) }

// notification returns the data of the receiver's nth request.
func (b *bed) notification(n int) Waiting {
	b.t.Helper()
	var got Notification
	must(b.t, json.Unmarshal(b.receiver.await(b.t, n)[n-1].body, &got))
	return got.Data
}

func (b *bed) stored() entry {
	p, err := b.Book.read("gate")
	must(b.t, err)
	return p.Wait
}

// run is one call of Run.
type run struct {
	t      *testing.T
	cancel context.CancelCauseFunc
	done   chan struct{}
	err    error

	mu       sync.Mutex
	activity string
	obstacle *failure.Error
	shown    strings.Builder // all that it has told or printed
}

func start(t *testing.T, a Action, request, serial int) *run {
	ctx, cancel := context.WithCancelCause(t.Context())
	r := &run{t: t, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		r.err = a.Run(ctx, step.Attempt{Request: request, Serial: serial, Describe: r.tell, Stdout: r})
	}()
	t.Cleanup(func() { <-r.done })
	return r
}

func (r *run) tell(activity string, obstacle *failure.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.activity, r.obstacle = activity, obstacle
	fmt.Fprintln(&r.shown, activity, explain(obstacle))
}

func explain(why *failure.Error) string {
	if why == nil {
		return "no obstacle"
	}
	return fmt.Sprintf("(%s): %s. %s", why.Code, why.Cause, why.Advice)
}

func (r *run) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.shown.Write(p)
}

func (r *run) text() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.shown.String()
}

// awaitStatus waits until the current activity and obstacle hold phrase.
func (r *run) awaitStatus(phrase string) (status string) {
	r.t.Helper()
	eventually(r.t, phrase, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		status = r.activity + " " + explain(r.obstacle)
		return strings.Contains(status, phrase)
	})
	return status
}

func (r *run) result() error {
	r.t.Helper()
	select {
	case <-r.done:
	case <-time.After(patience):
		r.t.Fatalf("the wait did not end:\n%s", r.text())
	}
	return r.err
}

func (r *run) wantFailure(code failure.Code, phrases ...string) {
	r.t.Helper()
	if !failure.Has(r.result(), code) {
		r.t.Fatalf("got %v, want %s", r.err, code)
	}
	wantPhrases(r.t, explain(failure.From(r.err)), phrases...)
}

// reboot cuts the run off, and checks that nothing had ended it.
func (r *run) reboot() {
	r.t.Helper()
	r.cancel(errReboot)
	if !errors.Is(r.result(), errReboot) {
		r.t.Fatalf("the wait had ended with %v:\n%s", r.err, r.text())
	}
}

func trusting(n Waiting) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(n.CallbackCertificate))
	return &tls.Config{RootCAs: roots}
}

// call sends a request to a callback, and returns its status, or 0 if there was no whole reply.
func call(n Waiting, method, token, body string) int {
	req, _ := http.NewRequest(method, n.CallbackURL, strings.NewReader(body))
	req.Header.Set("Authorization", token)
	resp, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: trusting(n)}}).Do(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	if reply, err := io.ReadAll(resp.Body); err != nil || !json.Valid(reply) {
		return 0
	}
	return resp.StatusCode
}

func wantAnswered(t *testing.T, n Waiting, body string, want int) {
	t.Helper()
	if got := call(n, http.MethodPost, "Bearer "+n.CallbackToken, body); got != want {
		t.Fatalf("%.80s: got %d, want %d", body, got, want)
	}
}
