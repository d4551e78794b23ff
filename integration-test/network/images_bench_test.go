//go:build integration

package network

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/containers"
	"github.com/afterboot/afterboot/internal/sim"
)

// BenchmarkPullAndExtract1GiB reports the runner's peak resident memory. It needs 4 GiB of disk.
func BenchmarkPullAndExtract1GiB(b *testing.B) {
	const layerCount, layerSize = 4, 256 << 20
	dir, err := os.MkdirTemp(filepath.Dir(bed.Package(b)), "benchmark") //nolint:usetesting // the tests' own temporary folder is in memory
	bed.Must(b, err)
	b.Cleanup(func() { os.RemoveAll(dir) })
	registry := containers.StartRegistry(b, filepath.Join(dir, "registry"))
	var layers []v1.Layer
	for i := range layerCount {
		layers = append(layers, largeLayer(b, filepath.Join(dir, strconv.Itoa(i)), noisyLayer(i, layerSize)))
	}
	registry.Push(b, "large:1", containers.Image(b, runtime.GOARCH, layers...))

	// The last step's parent is the runner, whose peak the kernel has kept.
	public, protected, binary := filepath.Join(dir, "public.yaml"), filepath.Join(dir, "protected.yaml"), bed.Binary(b)
	bed.Must(b, os.WriteFile(public, fmt.Appendf(nil, `caCertificates: [%q]
steps:
  - {name: pull, pull: {image: "%s/large:1", extract: {/data: /opt/data}}}
  - {name: measure, run: 'grep -q afterboot /proc/$PPID/comm; cp /proc/$PPID/status "$AFTERBOOT_ROOT/peak"'}`, registry.Authority.PEM(), registry.Host), 0o600))
	bed.Must(b, os.WriteFile(protected, fmt.Appendf(nil, "registries: {%q: {username: %s, password: %s}}", registry.Host, containers.User, registry.Password), 0o600))

	var peak float64
	b.SetBytes(layerCount * layerSize)
	for b.Loop() {
		machine, err := sim.NewMachine(filepath.Join(dir, "machine"))
		bed.Must(b, err)
		if output, err := machine.Command(b.Context(), binary, "apply", public, "--protected", protected).CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, output)
		}
		b.StopTimer()
		report, err := os.ReadFile(machine.Path("peak"))
		bed.Must(b, err)
		kib, err := strconv.ParseFloat(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindStringSubmatch(string(report))[1], 64)
		bed.Must(b, err)
		peak = max(peak, kib/1024)
		for i := range layerCount {
			file, err := os.Open(machine.Path("opt/data", strconv.Itoa(i)))
			bed.Must(b, err)
			if sumOf(b, file) != sumOf(b, noisyLayer(i, layerSize)) {
				b.Errorf("%s is not what the image holds", file.Name())
			}
			file.Close()
		}
		bed.Must(b, machine.Close())
		bed.Must(b, os.RemoveAll(machine.Root))
		b.StartTimer()
	}
	b.ReportMetric(peak, "peak-RSS-MiB")
	if peak >= 64 {
		b.Errorf("the runner took %.1f MiB, want less than 64", peak)
	}
}

// noisyLayer does not compress, so that the download is as large as the files.
func noisyLayer(seed int, size int64) *io.LimitedReader {
	return &io.LimitedReader{R: rand.NewChaCha8([32]byte{byte(seed)}), N: size}
}

func largeLayer(b *testing.B, path string, content *io.LimitedReader) v1.Layer {
	file, err := os.Create(path)
	bed.Must(b, err)
	compressed, err := gzip.NewWriterLevel(file, gzip.BestSpeed)
	bed.Must(b, err)
	archive := tar.NewWriter(compressed)
	bed.Must(b, archive.WriteHeader(&tar.Header{Name: "data/" + filepath.Base(path), Size: content.N, Mode: 0o644}))
	_, err = io.Copy(archive, content)
	for _, err := range []error{err, archive.Close(), compressed.Close(), file.Close()} {
		bed.Must(b, err)
	}
	layer, err := tarball.LayerFromFile(path)
	bed.Must(b, err)
	return layer
}

func sumOf(b *testing.B, content io.Reader) string {
	sum := sha256.New()
	_, err := io.Copy(sum, content)
	bed.Must(b, err)
	return string(sum.Sum(nil))
}
