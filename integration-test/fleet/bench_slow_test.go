//go:build integration && slow

package fleet

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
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
	b.Run("json", func(b *testing.B) { measure(b, p, `"machines":10000`, "--json") })
}

// measure reports the worst of its runs, and fails beyond the goals.
func measure(b *testing.B, p *pool, want string, args ...string) {
	var requests int32
	var peakMiB float64
	for b.Loop() {
		p.requests.Store(0)
		cmd := p.command(args...)
		head := &firstBytes{}
		cmd.Stdout = head
		cmd.Stderr = head
		if err := cmd.Run(); !strings.Contains(string(head.kept), want) {
			b.Fatalf("%v: %s", err, head.kept)
		}
		requests = max(requests, p.requests.Load())
		peakMiB = max(peakMiB, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
	}
	b.ReportMetric(float64(requests), "requests")
	b.ReportMetric(peakMiB, "peak-MiB")
	if requests > mostRequests || peakMiB > mostMiB {
		b.Errorf("%d requests and %.1f MiB, beyond the goals of %d and %d", requests, peakMiB, mostRequests, mostMiB)
	}
}

// firstBytes keeps this process small. Linux starts a child's peak at its parent's, so the figure is an upper bound.
type firstBytes struct{ kept []byte }

func (f *firstBytes) Write(p []byte) (int, error) {
	const most = 1000
	f.kept = append(f.kept, p[:min(len(p), most-len(f.kept))]...)
	return len(p), nil
}
