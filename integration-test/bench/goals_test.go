//go:build integration

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
)

const mebibyte = 1 << 20

func BenchmarkSmallFiles(b *testing.B) {
	s := newStore(b, 32, 32_000)
	b.Run("afterboot", firstFetch(s, 9))
	b.Run("baseline", compare(s, 3, curlInTurn))
	b.Run("limit", compare(s, 9, curlParallel))
}

func BenchmarkLargeFile(b *testing.B) {
	s := newStore(b, 1, 256*mebibyte)
	b.Run("afterboot", firstFetch(s, 5))
	b.Run("changed", secondFetch(s, 5))
	b.Run("baseline", compare(s, 3, curlInTurn))
	b.Run("limit", compare(s, 3, aria2))
}

func firstFetch(s *store, samples int) func(*testing.B) {
	return func(b *testing.B) {
		measure(b, samples, func() time.Duration {
			v := newVM(b)
			defer v.discard()
			took := v.deploy(new(v.fetching(s, "true")), nil)
			s.wantCopies(b, v.workDir())
			return took
		})
	}
}

// secondFetch times an update that changes the step's command and keeps its files.
func secondFetch(s *store, samples int) func(*testing.B) {
	return func(b *testing.B) {
		var sent int64
		measure(b, samples, func() time.Duration {
			v := newVM(b)
			defer v.discard()
			v.deploy(new(v.fetching(s, "true")), nil)
			if v.processesLeft() > 0 {
				b.Fatal("the first runner is still there")
			}
			before := s.sent.Load()
			took := v.deploy(new(v.fetching(s, ": >ran")), nil)
			sent = max(sent, s.sent.Load()-before)
			wantFile(b, filepath.Join(v.workDir(), "ran"))
			s.wantCopies(b, v.workDir())
			return took
		})
		b.ReportMetric(float64(sent), "body-bytes")
	}
}

func BenchmarkCommand(b *testing.B) {
	measure(b, 21, func() time.Duration {
		v := newVM(b)
		defer v.discard()
		took := v.deploy(nil, &section{Command: `: >"$AFTERBOOT_ROOT/ran"`})
		wantFile(b, v.Machine.Path("ran"))
		return took
	})
}

// BenchmarkMemory has the step read the runner's peak resident size, once the file is in place.
func BenchmarkMemory(b *testing.B) {
	const script = `grep VmHWM "/proc/$(cat "$AFTERBOOT_ROOT/run/afterboot/runner.pid")/status" >peak`
	for _, size := range []int{16, 512} {
		b.Run(fmt.Sprint(size, "MiB"), func(b *testing.B) {
			s := newStore(b, 1, size*mebibyte)
			var peakKiB, left int
			measure(b, 2, func() time.Duration {
				v := newVM(b)
				defer v.discard()
				took := v.deploy(new(v.fetching(s, script)), nil)
				left = max(left, v.processesLeft())
				line, err := os.ReadFile(filepath.Join(v.workDir(), "peak"))
				bed.Must(b, err)
				var kib int
				_, err = fmt.Sscanf(string(line), "VmHWM: %d kB", &kib)
				bed.Must(b, err)
				peakKiB = max(peakKiB, kib)
				return took
			})
			b.ReportMetric(float64(peakKiB)/1024, "peak-MiB")
			b.ReportMetric(float64(left), "processes-left")
		})
	}
}

func wantFile(b *testing.B, path string) {
	if !bed.Exists(path) {
		b.Fatal("the status is success, but the command did not run")
	}
}
