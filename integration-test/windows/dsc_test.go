//go:build integration

package windows

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
	"github.com/afterboot/afterboot/integration-test/bed/wine"
)

func TestTheDSCJobRebootsUntilItHasConvergedAndThenReleasesTheNode(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	node := cluster.NewMember(t, v.Path(`C:\`))
	v.WriteFile(`C:\k\config`, node.Kubelet.Kubeconfig())
	node.Register()
	const module = `C:\Program Files\PowerShell\Modules\DscStandIn\DscStandIn.psm1`
	v.WriteFile(module, bed.ReadText(t, "testdata/dsc.psm1"))

	const configuration = "feature-reboot\r\ndomain-reboot\r\nslow\r\n"
	project, store := bed.CopyJob(t, "windows-dsc"), bed.NewBlobStore(t, v.Metadata)
	store.PutNamed("localhost.mof", configuration)
	bed.Must(t, os.Mkdir(filepath.Join(project, "blobs"), 0o755))
	bed.Must(t, os.WriteFile(filepath.Join(project, "blobs", "localhost.mof"), []byte(configuration), 0o644))
	bed.EditFile(t, filepath.Join(project, "settings.yaml"), "https://contoso.blob.core.windows.net/dsc/", store.URL)
	public, _ := bed.RenderJob(t, bed.Binary(t), project)

	v.Send(bed.Settings{Public: string(public), Protected: store.Settings})
	bed.EventuallyAfter(t, 2*time.Minute, func() error {
		if marks := v.Marks(); !slices.Contains(marks, "slow") {
			return fmt.Errorf("DSC has applied only %q", marks)
		}
		return nil
	})
	node.WantHeld()

	v.Release()
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("feature-reboot", "domain-reboot", "slow", "tested")
	node.WantServing()
	if v.Reboots() != 2 {
		t.Errorf("the machine has rebooted %d times", v.Reboots())
	}
}
