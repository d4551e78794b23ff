//go:build integration

package node

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
	"github.com/afterboot/afterboot/internal/sim"
)

// BenchmarkRelease times from the last step's last command until a watcher of the API sees the cordon go.
func BenchmarkRelease(b *testing.B) {
	binary := bed.Binary(b)
	var times []time.Duration
	for b.Loop() {
		machine, err := sim.NewMachine(b.TempDir())
		bed.Must(b, err)
		m := cluster.NewMember(b, machine.Root)
		m.Join()
		m.Register()
		m.Write("/settings.yaml", `
kubernetes: {hold: cordon}
steps: [{name: last, run: 'date +%s%N >"$AFTERBOOT_ROOT/ended"'}]`)

		until := m.Watch()
		apply := machine.Command(b.Context(), binary, "apply", machine.Path("settings.yaml"))
		bed.Must(b, apply.Start())
		until(func(s cluster.State) bool { return s.Spec.Unschedulable })
		until(func(s cluster.State) bool { return !s.Spec.Unschedulable })
		seen := time.Now()
		bed.Must(b, apply.Wait())

		text, err := os.ReadFile(machine.Path("ended"))
		bed.Must(b, err)
		ended, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		bed.Must(b, err)
		times = append(times, seen.Sub(time.Unix(0, ended)))
		bed.Must(b, machine.Close())
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)-1].Seconds()*1000, "worst-ms")
}
