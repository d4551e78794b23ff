//go:build integration

package bench

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/status"
)

// guest is a machine with real systemd, whose files are on a disk.
type guest struct {
	*nspawn.Guest
	b        *testing.B
	sequence int
}

func bootGuest(b *testing.B) *guest {
	b.Setenv("TMPDIR", diskDir(b))
	g := &guest{Guest: nspawn.New(b), b: b, sequence: -1}
	g.UnpackExtension()
	g.Boot()
	return g
}

// deploy is timed as vm.deploy is. It returns once the runner has exited.
func (g *guest) deploy(public *section) time.Duration {
	g.sequence++
	text, err := json.Marshal(public)
	bed.Must(g.b, err)
	g.WriteFile(fmt.Sprintf("%s/config/%d.settings", nspawn.HandlerDir, g.sequence),
		fmt.Sprintf(`{"runtimeSettings": [{"handlerSettings": {"publicSettings": %s}}]}`, text))
	folder := filepath.Join(g.Root, nspawn.HandlerDir, "status")
	changes := watch(g.b, folder)
	defer changes.Close()
	flush(g.b, folder)

	start := time.Now()
	g.Run(fmt.Sprintf("cd %s; ConfigSequenceNumber=%d AFTERBOOT_METADATA_ENDPOINT=http://127.0.0.1:1 bin/afterboot enable", nspawn.HandlerDir, g.sequence))
	for events := make([]byte, 4096); !g.succeeded(folder); {
		_, err := changes.Read(events)
		bed.Must(g.b, err)
	}
	bed.Must(g.b, durable.SyncDir(folder))
	took := time.Since(start)

	g.Run("while systemctl --quiet is-active afterboot; do sleep 0.05; done")
	return took
}

func (g *guest) succeeded(statusFolder string) bool {
	current, err := status.Read(status.Path(statusFolder, g.sequence))
	bed.Must(g.b, err)
	if current.State == status.Error {
		g.b.Fatal(current.Message)
	}
	return current.State == status.Success
}
