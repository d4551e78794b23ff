//go:build integration

package simulator

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

func TestTheSimulatorTakesASourceAndItsRenderingForTheSameSteps(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	l.write("demo/blobs/tool.sh", "#!/bin/sh\r\necho tool $VERSION\r\n")
	l.write("demo/job.sh", "\xef\xbb\xbf./tool.sh\r\n")
	source := l.write("demo/source.yaml", "steps: [{name: job, run: {file: job.sh}, env: {VERSION: 1.10}, files: 'https://acct.blob.core.windows.net/hooks/tool.sh'}]")
	render := exec.CommandContext(t.Context(), bed.Binary(t), "render", source, "--blobs", "demo/blobs", "--format", "strings", "--out", "rendered.json")
	render.Dir = l.dir
	if said, err := render.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	outcomes, _ := l.simulate(0, source, "rendered.json", "--blobs", "demo/blobs")
	bed.WantInOrder(t, bed.ShowStatus(outcomes[0].Status), "tool 1.10")
	bed.WantSteps(t, outcomes[1].Status, "job: Skipped (unchanged)")
}

func TestAVMRefusesSettingsThatWereNotRendered(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	bed.Must(t, os.WriteFile(filepath.Join(v.Machine.Root, "job.sh"), []byte("mark"), 0o644))
	s := v.Deploy(bed.Settings{Public: "steps: [{name: first, run: mark}, {name: job, run: {file: ../../../../../job.sh}}]"})
	bed.WantFailure(t, s, failure.SettingsInvalid, "steps[1].run", "`afterboot render`")
	v.WantMarks()
}
