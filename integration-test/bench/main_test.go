//go:build integration

// Package bench measures the packaged handler against the goals in docs/performance.md.
package bench

import (
	"cmp"
	"io"
	"log"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed/isolate"
)

func TestMain(m *testing.M) {
	log.SetOutput(io.Discard) // the store would tell of each connection that a client opened and did not need
	code := isolate.Run(m)
	for _, dir := range usedDirs {
		_ = os.RemoveAll(dir) // `make clean` takes what stays
	}
	os.Exit(code)
}

// measure takes at least n samples, and reports their median as the benchmark's time.
func measure(b *testing.B, n int, sample func() time.Duration) {
	var samples []time.Duration
	for b.Loop() {
		for range n {
			samples = append(samples, sample())
		}
	}
	b.ReportMetric(float64(median(samples)), "ns/op")
	b.ReportMetric(float64(slices.Min(samples)), "best-ns")
	b.ReportMetric(float64(len(samples)), "samples")
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }
