//go:build integration

package bench

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/https"
	"github.com/afterboot/afterboot/internal/sim"
)

const (
	latency   = 30 * time.Millisecond
	bandwidth = 30e6 // bytes a second, on each connection
	audience  = "https://storage.azure.com"
)

// store is blob storage at a distance, over HTTPS and HTTP/1.1. Each reader has a container of its
// own with the same blobs in it. Unlike sim.Storage it hashes nothing, as it shares the cores with
// what is measured.
type store struct {
	origin    string
	authority *sim.Authority
	blobs     map[string][]byte
	// throttle, if set, may answer a request in the store's place, and says whether it did.
	throttle func(http.ResponseWriter, *http.Request) bool

	requests, sent atomic.Int64 // sent counts the bytes of blobs

	mu      sync.Mutex
	readers map[string]*sim.Metadata // by container
}

// newStore serves count blobs of random bytes.
func newStore(b *testing.B, count, size int) *store {
	authority, err := sim.NewAuthority()
	bed.Must(b, err)
	s := &store{authority: authority, blobs: map[string][]byte{}, readers: map[string]*sim.Metadata{}}
	for i := range count {
		content := make([]byte, size)
		rand.Read(content)
		s.blobs[fmt.Sprintf("%02d.bin", i)] = content
	}
	server, err := https.Serve(authority, s)
	bed.Must(b, err)
	b.Cleanup(server.Close)
	s.origin = server.URL
	return s
}

// grant lets in the tokens of a metadata service, and returns the URLs that they may read.
func (s *store) grant(reader *sim.Metadata) (urls []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	container := reader.Instance().VMID
	s.readers[container] = reader
	for _, name := range slices.Sorted(maps.Keys(s.blobs)) {
		urls = append(urls, s.origin+"/"+container+"/"+name)
	}
	return urls
}

// wantCopies fails unless dir has every blob, whole.
func (s *store) wantCopies(b *testing.B, dir string) {
	for name, content := range s.blobs {
		wantContent(b, filepath.Join(dir, name), content)
	}
}

func wantContent(b *testing.B, path string, content []byte) {
	got, err := os.ReadFile(path)
	bed.Must(b, err)
	if !bytes.Equal(got, content) {
		b.Fatalf("%s is not what was served", path)
	}
}

func (s *store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.requests.Add(1)
	time.Sleep(latency)
	container, name, _ := strings.Cut(r.URL.Path[1:], "/")
	s.mu.Lock()
	reader, content := s.readers[container], s.blobs[name]
	s.mu.Unlock()
	if reader == nil || content == nil {
		refuse(w, http.StatusNotFound, "BlobNotFound")
		return
	}
	if _, err := reader.Verify(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), audience); err != nil {
		refuse(w, http.StatusUnauthorized, "InvalidAuthenticationInfo")
		return
	}
	if s.throttle != nil && s.throttle(w, r) {
		return
	}
	if span := r.Header.Get("x-ms-range"); span != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Range", span)
	}
	w.Header().Set("ETag", fmt.Sprintf(`"0x%X"`, content[:8]))
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("x-ms-blob-type", "BlockBlob")
	http.ServeContent(&paced{ResponseWriter: w, total: &s.sent, start: time.Now()}, r, "", time.Time{}, bytes.NewReader(content))
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("x-ms-error-code", code)
	w.WriteHeader(status)
}

// paced holds a body to the bandwidth. A connection carries one body at a time.
type paced struct {
	http.ResponseWriter
	total *atomic.Int64
	start time.Time
	sent  int
}

func (p *paced) Write(data []byte) (int, error) {
	p.sent += len(data)
	time.Sleep(time.Until(p.start.Add(time.Duration(float64(p.sent) / bandwidth * float64(time.Second)))))
	n, err := p.ResponseWriter.Write(data)
	p.total.Add(int64(n))
	return n, err
}
