//go:build integration

package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// shellLoops stand for 100 trivial steps. Each starts the commands, and puts their writes on the disk.
var shellLoops = []struct{ name, script string }{
	// This one could go on after a power cut, as Afterboot does.
	{"checkpointing", `for i in $(seq 100); do bash -e -o pipefail -c true; sync -f .; echo $i >done; sync done; done`},
	{"bare", `for i in $(seq 100); do bash -e -o pipefail -c true; sync -f .; done`},
}

func trivialSteps(length int) *section {
	var public section
	for i := range length {
		public.Steps = append(public.Steps, step{Name: fmt.Sprint("step-", i), Run: "true"})
	}
	return &public
}

func lastLog(public *section) string {
	return filepath.Join(stateDir, "logs", public.Steps[len(public.Steps)-1].Name+".log")
}

// firstRun times a list on a fresh machine.
func firstRun(b *testing.B, public *section) time.Duration {
	v := newVM(b)
	defer v.discard()
	took := v.deploy(public, nil)
	wantFile(b, v.Machine.Path(lastLog(public)))
	return took
}

// BenchmarkSteps times whole lists. What a list takes beyond the list of one is the cost of its further steps.
func BenchmarkSteps(b *testing.B) {
	for _, list := range []struct{ length, samples int }{{1, 9}, {100, 7}, {1000, 3}} {
		b.Run(strconv.Itoa(list.length), func(b *testing.B) {
			measure(b, list.samples, func() time.Duration { return firstRun(b, trivialSteps(list.length)) })
		})
	}
}

func BenchmarkStepsAgainstShell(b *testing.B) {
	for _, loop := range shellLoops {
		b.Run(loop.name, func(b *testing.B) { againstLoop(b, loop.script) })
	}
}

func againstLoop(b *testing.B, script string) {
	b.Run("plain", func(b *testing.B) {
		dir := diskDir(b)
		loop := func() time.Duration {
			shell := exec.Command("sh", "-ec", script)
			shell.Dir = dir
			flush(b, dir)
			start := time.Now()
			bed.Must(b, shell.Run())
			return time.Since(start)
		}
		measureAgainst(b, 7, func() time.Duration { return firstRun(b, trivialSteps(100)) }, loop)
	})
	b.Run("systemd", func(b *testing.B) {
		g := bootGuest(b)
		g.deploy(trivialSteps(1)) // which installs the service
		steps := func() time.Duration {
			g.Run("afterboot clean")
			public := trivialSteps(100)
			took := g.deploy(public)
			wantFile(b, filepath.Join(g.Root, lastLog(public)))
			return took
		}
		loop := func() time.Duration {
			flush(b, g.Root)
			start := time.Now()
			g.Run("cd /root; " + script)
			return time.Since(start)
		}
		measureAgainst(b, 7, steps, loop)
	})
}

// BenchmarkStepsUnchanged times an update that changes one step, with 100 unchanged ones before it and with none.
func BenchmarkStepsUnchanged(b *testing.B) {
	update := func(unchanged int) func() time.Duration {
		return func() time.Duration {
			v := newVM(b)
			defer v.discard()
			public := trivialSteps(unchanged + 1)
			v.deploy(public, nil)
			if v.processesLeft() > 0 {
				b.Fatal("the first runner is still there")
			}
			public.Steps[unchanged].Run = `: >"$AFTERBOOT_ROOT/ran"`
			took := v.deploy(public, nil)
			wantFile(b, v.Machine.Path("ran"))
			return took
		}
	}
	measureAgainst(b, 7, update(100), update(0))
}

// measureAgainst takes samples of the two in turn, so that both meet the same load.
// It reports the median of the first as the benchmark's time, and the median of the pairs' ratios.
func measureAgainst(b *testing.B, n int, sample, baseline func() time.Duration) {
	var ratios []float64
	measure(b, n, func() time.Duration {
		took := sample()
		ratios = append(ratios, float64(took)/float64(baseline()))
		return took
	})
	slices.Sort(ratios)
	b.ReportMetric(ratios[len(ratios)/2], "ratio")
}
