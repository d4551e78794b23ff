//go:build integration

package bench

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/containers"
	"github.com/afterboot/afterboot/integration-test/bed/https"
	"github.com/afterboot/afterboot/internal/sim"
)

func BenchmarkImage(b *testing.B) {
	r := newRegistry(b, 256*mebibyte)
	b.Run("afterboot", func(b *testing.B) { measure(b, 5, func() time.Duration { return r.extract(b) }) })
	b.Run("baseline", func(b *testing.B) { measure(b, 3, func() time.Duration { return r.curl(b) }) })
	b.Run("ctr", func(b *testing.B) { measure(b, 1, func() time.Duration { return r.ctr(b) }) })
}

// registry has one image, whose one layer holds one file. It is as far away as the store and as slow,
// and like ACR it redirects every request for a blob.
type registry struct {
	host, layerDigest string
	authority         *sim.Authority
	manifestType      string
	content           map[string][]byte // by tag or digest
	file              []byte
}

func newRegistry(b *testing.B, size int) *registry {
	r := &registry{file: make([]byte, size)}
	rand.Read(r.file)
	var packed bytes.Buffer
	compressed, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	bed.Must(b, err)
	archive := tar.NewWriter(compressed)
	bed.Must(b, archive.WriteHeader(&tar.Header{Name: "data", Size: int64(size), Mode: 0o644}))
	_, err = archive.Write(r.file)
	bed.Must(b, err)
	bed.Must(b, archive.Close())
	bed.Must(b, compressed.Close())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil })
	bed.Must(b, err)

	image := containers.Image(b, runtime.GOARCH, layer)
	manifest, err := image.Manifest()
	bed.Must(b, err)
	rawManifest, err := image.RawManifest()
	bed.Must(b, err)
	config, err := image.RawConfigFile()
	bed.Must(b, err)
	digest, err := image.Digest()
	bed.Must(b, err)
	r.layerDigest, r.manifestType = manifest.Layers[0].Digest.String(), string(manifest.MediaType)
	r.content = map[string][]byte{
		"1": rawManifest, digest.String(): rawManifest, manifest.Config.Digest.String(): config, r.layerDigest: packed.Bytes(),
	}

	r.authority, err = sim.NewAuthority()
	bed.Must(b, err)
	server, err := https.Serve(r.authority, r)
	bed.Must(b, err)
	b.Cleanup(server.Close)
	r.host = server.Listener.Addr().String()
	return r
}

func (r *registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	time.Sleep(latency)
	folder, name := path.Split(request.URL.Path)
	switch {
	case r.content[name] == nil:
		http.NotFound(w, request)
		return
	case strings.HasSuffix(folder, "/blobs/"):
		http.Redirect(w, request, "/storage/"+name, http.StatusTemporaryRedirect)
		return
	case strings.HasSuffix(folder, "/manifests/"):
		w.Header().Set("Content-Type", r.manifestType)
	}
	body := &paced{ResponseWriter: w, total: new(atomic.Int64), start: time.Now()}
	http.ServeContent(body, request, "", time.Time{}, bytes.NewReader(r.content[name]))
}

func (r *registry) image() string { return r.host + "/large:1" }

func (r *registry) extract(b *testing.B) time.Duration {
	v := newVM(b)
	defer v.discard()
	took := v.deploy(&section{
		Steps:          []step{{Name: "pull", Pull: &pull{Image: r.image(), Extract: map[string]string{"/data": "/opt/data"}}}},
		TrustedSources: []string{"oci://" + r.host},
		CACertificates: []string{string(r.authority.PEM())},
	}, nil)
	wantContent(b, v.Machine.Path("opt/data"), r.file)
	return took
}

// curl only fetches the layer.
func (r *registry) curl(b *testing.B) time.Duration {
	dir := diskDir(b)
	defer freeRoom(b, dir)
	took := timed(b, dir, curl(authorityFile(b, r.authority), "Accept: */*", "--location", "https://"+r.host+"/v2/large/blobs/"+r.layerDigest))
	wantContent(b, filepath.Join(dir, r.layerDigest), r.content[r.layerDigest])
	return took
}

// ctr has a fresh containerd fetch, verify and unpack the image.
func (r *registry) ctr(b *testing.B) time.Duration {
	dir := diskDir(b)
	runtimes := containers.NewRuntimes(b)
	runtimes.StartContainerdOn(dir)
	ctr := filepath.Join(runtimes.Bin, "ctr")
	bed.Eventually(b, func() error { return exec.Command(ctr, "version").Run() })
	hosts := b.TempDir() // without this it would speak plain HTTP to loopback
	bed.Must(b, os.Mkdir(filepath.Join(hosts, r.host), 0o755))
	config := fmt.Appendf(nil, "server = %q\nca = %q\n[host]\n", "https://"+r.host, authorityFile(b, r.authority))
	bed.Must(b, os.WriteFile(filepath.Join(hosts, r.host, "hosts.toml"), config, 0o644))
	took := timed(b, dir, exec.Command(ctr, "images", "pull", "--hosts-dir", hosts, r.image()))
	wantContent(b, filepath.Join(dir, "io.containerd.snapshotter.v1.overlayfs/snapshots/1/fs/data"), r.file)
	return took
}
