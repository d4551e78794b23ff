//go:build integration

// Package bench measures the packaged handler against the goals in docs/performance.md.
package bench

import (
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
	os.Exit(isolate.Run(m))
}

// measure takes at least n samples, and reports their median as the benchmark's time.
func measure(b *testing.B, n int, sample func() time.Duration) {
	var samples []time.Duration
	for b.Loop() {
		for range n {
			samples = append(samples, sample())
		}
	}
	slices.Sort(samples)
	b.ReportMetric(float64(samples[len(samples)/2]), "ns/op")
	b.ReportMetric(float64(samples[0]), "best-ns")
	b.ReportMetric(float64(len(samples)), "samples")
}
