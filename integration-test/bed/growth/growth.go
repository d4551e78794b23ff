// Package growth tests how the cost of work grows with its size. It counts what is allocated, which
// unlike time does not depend on what else the machine is doing.
package growth

import (
	"runtime"
	"testing"
)

// Linear fails the test if work of ten times the size allocates more than twenty times as much. That leaves
// room for slices and maps that double; quadratic work comes to a hundred. Prepare's own cost is not counted.
// No other test may run meanwhile.
func Linear(t *testing.T, size int, prepare func(size int) (work func())) {
	t.Helper()
	prepare(size)() // what is set up on first use
	usual, tenfold := Allocated(prepare(size)), Allocated(prepare(10*size))
	if tenfold > 20*usual {
		// The race detector has sync.Pool drop things at random, and a small sample can be spared that.
		const samples = 20
		for range samples - 1 {
			usual += Allocated(prepare(size))
		}
		usual /= samples
	}
	t.Logf("%d bytes at size %d, and %.1f times that at size %d", usual, size, float64(tenfold)/float64(usual), 10*size)
	if tenfold > 20*usual {
		t.Error("the cost grows faster than the work")
	}
}

// Allocated returns how many bytes work allocates.
func Allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}
