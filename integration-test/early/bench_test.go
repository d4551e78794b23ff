//go:build integration

package early

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wireserver"
	"github.com/afterboot/afterboot/internal/sim"
)

// BenchmarkEarlyStart times the packaged binary from the moment that it could first reach the
// platform to the start of a protected step. The stand-in's own time, with an openssl, is included.
func BenchmarkEarlyStart(b *testing.B) {
	binary := bed.Binary(b)
	for _, outage := range []time.Duration{0, time.Second, 5 * time.Second} {
		b.Run(fmt.Sprint("unreachable for ", outage), func(b *testing.B) {
			var delays []time.Duration
			for b.Loop() {
				delays = append(delays, timeFirstStep(b, binary, outage))
			}
			slices.Sort(delays)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(delays[len(delays)/2].Milliseconds()), "median-ms")
			b.ReportMetric(float64(delays[len(delays)-1].Milliseconds()), "max-ms")
		})
	}
}

func timeFirstStep(b *testing.B, binary string, outage time.Duration) time.Duration {
	machine, err := sim.NewMachine(b.TempDir())
	bed.Must(b, err)
	defer func() { bed.Must(b, machine.Close()) }()
	platform := wireserver.New(b)
	platform.SetPlugin(wireserver.CurrentPlugin)
	machine.Env = platform.Environ()
	file, err := platform.Tenant.SettingsFile(nil, []byte(`{"steps": [{"name": "first", "run": "date +%s%N >$AFTERBOOT_ROOT/started"}]}`))
	bed.Must(b, err)
	platform.SetFastTrack(wireserver.Goal{State: wireserver.Enabled, Version: "1.0.0", Settings: file})

	early := machine.Command(context.Background(), binary, "early")
	if outage > 0 {
		bed.Must(b, early.Run())
		time.Sleep(outage)
	}
	platform.Listen()
	reachable := time.Now()
	if outage == 0 {
		bed.Must(b, early.Run())
	}
	var started int64
	bed.Eventually(b, func() error {
		text, _ := os.ReadFile(machine.Path("started"))
		started, err = strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		return err
	})
	return time.Unix(0, started).Sub(reachable)
}
