//go:build integration

package simulator

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/sim"
)

func TestAScriptsMountEndsWithTheSimulatedBoot(t *testing.T) {
	t.Parallel()
	machine, err := sim.NewMachine(t.TempDir())
	bed.Must(t, err)
	script := filepath.Join(t.TempDir(), "script")
	bed.Must(t, os.WriteFile(script, []byte("in memory"), 0o600))
	link := machine.Path(".afterboot-script")
	bed.Must(t, os.Symlink("nowhere", link))

	for _, end := range []func() error{machine.Reboot, machine.PowerCut, machine.Close} {
		tree, err := unix.OpenTree(unix.AT_FDCWD, script, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		bed.Must(t, err)
		bed.Must(t, unix.MoveMount(tree, "", unix.AT_FDCWD, link, unix.MOVE_MOUNT_F_EMPTY_PATH))
		bed.Must(t, unix.Close(tree))
		bed.Must(t, end())
		if target, err := os.Readlink(link); target != "nowhere" {
			t.Fatalf("the link is still covered: %v", err)
		}
	}
}
