//go:build integration && slow

package fleet

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/azurite"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fleet"
	"github.com/afterboot/afterboot/internal/listname"
)

const (
	machines     = 10_000
	mostRequests = 3
	mostMiB      = 100
)

// peakOf runs its arguments, and prints their peak resident KiB on standard error.
// A child of this process would count this process's memory as its own.
const peakOf = `import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)`

// entryOf makes every second machine fail, with as long a cause and advice as the metadata takes. No two causes are the same.
func entryOf(n int) fleet.Entry {
	entry := fleet.Entry{
		Format: fleet.Format, VM: fleet.VM{Name: fmt.Sprint("aks-gpu-31415926-vmss_", n), ID: uuid.NewString()}, List: listname.Default,
		Label: "release 2027.01.31 (build 4711)", Outcome: fleet.Succeeded, Logs: "12", Received: time.Now(), Time: time.Now(),
	}
	if n%2 == 0 {
		entry.Outcome = fleet.Failed
		entry.Step = fmt.Sprint("install-", n%20)
		entry.Code = failure.DownloadFailed
		entry.CodeName = entry.Code.String()
		entry.Cause = strings.Repeat(fmt.Sprintf("cannot download https://acct.blob.core.windows.net/scripts/%s.tgz: 503 (ServerBusy); ", entry.VM.ID), 7)
		entry.Advice = strings.Repeat("Check the server's health and its rate limits. ", 11)
	}
	return entry
}

func BenchmarkFleet(b *testing.B) {
	p := newPool(b, azurite.Start(b), bed.Binary(b))
	var filling errgroup.Group
	filling.SetLimit(8)
	for n := range machines {
		filling.Go(func() error {
			entry := entryOf(n)
			content, _ := json.Marshal(entry) // it holds only texts, numbers and times
			return p.store.PutWithMetadata(b.Context(), p.prefix+entry.BlobName(), content, entry.Metadata())
		})
	}
	bed.Must(b, filling.Wait())

	b.Run("table", func(b *testing.B) { measure(b, p, "10,000 machines") })
	b.Run("json", func(b *testing.B) { measure(b, p, `"machines": 10000`, "--json") })
}

// measure reports the worst of its runs, and fails beyond the goals.
func measure(b *testing.B, p *pool, want string, args ...string) {
	var requests int32
	var peakMiB float64
	for b.Loop() {
		p.requests.Store(0)
		measured := p.command(args...)
		cmd := exec.CommandContext(b.Context(), "python3", append([]string{"-c", peakOf}, measured.Args...)...)
		cmd.Env = measured.Env
		var errors strings.Builder
		cmd.Stderr = &errors
		said, _ := cmd.Output()
		var peakKiB float64
		if _, err := fmt.Sscan(errors.String(), &peakKiB); err != nil || !strings.Contains(string(said), want) {
			b.Fatalf("%s\n%.500s", &errors, said)
		}
		requests = max(requests, p.requests.Load())
		peakMiB = max(peakMiB, peakKiB/1024)
	}
	b.ReportMetric(float64(requests), "requests")
	b.ReportMetric(peakMiB, "peak-MiB")
	if requests > mostRequests || peakMiB > mostMiB {
		b.Errorf("%d requests and %.1f MiB, beyond the goals of %d and %d", requests, peakMiB, mostRequests, mostMiB)
	}
}
