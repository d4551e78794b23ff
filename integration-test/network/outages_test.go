//go:build integration

package network

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/azurite"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
)

// meddler passes requests on to Azurite. Part of the way through the first answer it calls overwrite,
// and cuts that answer off if it is to. Other requests wait for the overwrite.
type meddler struct {
	store     *azurite.Server
	overwrite func()
	cut       bool
	once      sync.Once
	refused   atomic.Int32 // under If-Match
}

func (m *meddler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	first := false
	m.once.Do(func() { first = true; m.relay(w, r, m.overwrite) })
	if !first {
		m.relay(w, r, nil)
	}
}

func (m *meddler) relay(w http.ResponseWriter, r *http.Request, midway func()) {
	onward, _ := http.NewRequestWithContext(r.Context(), r.Method, m.store.Origin+r.URL.RequestURI(), nil)
	onward.Header = r.Header
	answer, err := m.store.Client.Do(onward)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer answer.Body.Close()
	if answer.StatusCode == http.StatusPreconditionFailed {
		m.refused.Add(1)
	}
	body, _ := io.ReadAll(answer.Body) // what is missing shows in the length
	maps.Copy(w.Header(), answer.Header)
	w.WriteHeader(answer.StatusCode)
	if midway != nil {
		const head = 256 << 10
		_, _ = w.Write(body[:head])
		_ = http.NewResponseController(w).Flush()
		if midway(); m.cut {
			panic(http.ErrAbortHandler)
		}
		body = body[head:]
	}
	_, _ = w.Write(body)
}

// testOverwrites is part of TestAzurite.
func testOverwrites(t *testing.T, store *azurite.Server) {
	t.Parallel()
	for name, c := range map[string]struct {
		size        int
		cut, pinned bool
	}{
		"one stream":         {size: bed.Mebibyte, cut: true},
		"one stream, pinned": {size: bed.Mebibyte, cut: true, pinned: true},
		"ranges":             {size: 4 * bed.Mebibyte},
		"ranges, pinned":     {size: 4 * bed.Mebibyte, pinned: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v, blob := bed.NewVM(t), strings.NewReplacer(" ", "", ",", "-").Replace(name)
			before, after := bed.Noise(c.size), bed.Noise(c.size)
			url := store.Put(t, blob, string(before))
			between := &meddler{store: store, cut: c.cut, overwrite: func() { store.Put(t, blob, string(after)) }}
			origin, authority := bed.ServeHTTPS(t, between)
			entry := fmt.Sprintf("name: blob, uri: %q", strings.Replace(url, store.Origin, origin, 1))
			if c.pinned {
				entry += fmt.Sprintf(", sha256: '%x'", sha256.Sum256(before))
			}
			s := v.Deploy(bed.Settings{Public: bed.StorageSettings(origin, authority) +
				"steps: [{name: use, files: [{" + entry + "}], run: 'mark $(sha256sum blob)'}]"})
			if digest := fmt.Sprintf("%x", sha256.Sum256(after)); c.pinned {
				bed.WantFailure(t, s, failure.HashMismatch, digest)
				v.WantMarks()
			} else {
				bed.WantSuccess(t, s)
				v.WantMarks(digest)
			}
			if between.refused.Load() == 0 {
				t.Error("no request met the overwrite")
			}
		})
	}
}

func TestAMetadataServiceThatIsGoneIsWaitedFor(t *testing.T) {
	t.Parallel()
	testMetadataOutage(t, 0)
}

// testMetadataOutage has the service answer 410 until the status says so, and then for this long.
func testMetadataOutage(t *testing.T, length time.Duration) {
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	store.AllowAnonymous(true) // a way in that must not be taken
	v.Machine.Metadata.Outage(http.StatusGone)
	v.Send(bed.Settings{Public: store.Settings + bed.SecondStepRuns(store.PutJob("mark second"))})
	gone := bed.WaitingFor("IdentityUnavailable", "410", "usually passes")
	v.Await(gone)
	time.Sleep(length)
	v.Await(gone)
	v.WantMarks("first")

	v.Machine.Metadata.Outage(0)
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("first", "second")
	if requests := store.Requests(); len(requests) != 1 || requests[0].Credential != sim.Token {
		t.Errorf("storage was asked %+v", requests)
	}
	t.Logf("%d requests for a token", len(v.Machine.Metadata.Requests()))
}
