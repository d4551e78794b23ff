//go:build integration

package bed

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"
)

// Pack runs a script with the real archivers in a folder, and returns what it wrote to $OUT.
func Pack(t *testing.T, dir, script string) []byte {
	t.Helper()
	out := filepath.Join(t.TempDir(), "out.zip") // zip and PowerShell insist on the ending
	cmd := exec.Command("bash", "-eo", "pipefail", "-c", script)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + filepath.Join(Component(t, "archivers"), "bin") + ":" + os.Getenv("PATH"),
		"OUT=" + out, "HOME=" + t.TempDir(), "LC_ALL=C.UTF-8",
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	packed, err := os.ReadFile(out)
	Must(t, err)
	return packed
}

// PowerShell returns a line for Pack. The command must have no single quotes.
func PowerShell(t *testing.T, command string) string {
	return fmt.Sprintf(`POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off %q -NoProfile -NonInteractive -Command '$ErrorActionPreference = "Stop"; %s'`,
		filepath.Join(Component(t, "powershell"), "bin", "pwsh"), command)
}

// TarGz returns a .tar.gz of these files.
func TarGz(t *testing.T, files fstest.MapFS) string {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	writer := tar.NewWriter(compressed)
	Must(t, writer.AddFS(files))
	Must(t, writer.Close())
	Must(t, compressed.Close())
	return archive.String()
}
