//go:build integration

package fleet

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/azurite"
	"github.com/afterboot/afterboot/integration-test/bed/https"
)

// front stands before Azurite, under the same authority, and does what Azurite cannot.
type front struct {
	origin   string
	proxy    *httputil.ReverseProxy
	requests atomic.Int32
	// clock, if it is set, is the time in every answer.
	clock atomic.Pointer[time.Time]
	// hangs leaves requests unanswered, and isBusy answers 503. Either way they are kept, and may yet arrive.
	hangs, isBusy atomic.Bool

	mu   sync.Mutex
	kept []*http.Request
}

func newFront(t testing.TB, store *azurite.Server) *front {
	target, err := url.Parse(store.Origin)
	bed.Must(t, err)
	f := &front{proxy: httputil.NewSingleHostReverseProxy(target)}
	f.proxy.Transport = store.Client.Transport
	f.proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	f.proxy.ModifyResponse = func(resp *http.Response) error {
		if now := f.clock.Load(); now != nil {
			resp.Header.Set("Date", now.UTC().Format(http.TimeFormat))
		}
		return nil
	}
	server, err := https.Serve(store.Authority, f)
	bed.Must(t, err)
	t.Cleanup(server.Close)
	f.origin = server.URL
	return f
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.requests.Add(1)
	switch {
	case f.hangs.Load():
		f.keep(r)
		<-r.Context().Done()
	case f.isBusy.Load():
		f.keep(r)
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		f.proxy.ServeHTTP(w, r)
	}
}

func (f *front) keep(r *http.Request) {
	body, _ := io.ReadAll(r.Body) // Azurite refuses one that was cut off
	kept := httptest.NewRequest(r.Method, r.RequestURI, bytes.NewReader(body))
	kept.Host = r.Host
	kept.Header = r.Header.Clone()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.kept = append(f.kept, kept)
}

func (f *front) keptRequests() []*http.Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.kept
}

// deliver has a kept request arrive, and returns Azurite's answer.
func (f *front) deliver(r *http.Request) int {
	answer := httptest.NewRecorder()
	f.proxy.ServeHTTP(answer, r)
	return answer.Code
}
