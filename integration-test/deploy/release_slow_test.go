//go:build integration && slow

package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// release runs `make package` in a copy of the checkout's sources, after some shell commands, and
// returns the release folder.
func release(t *testing.T, folder, before string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), folder)
	cmd := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", `
		mkdir -p "$1"
		tar -c --exclude=./.[!.]* --exclude=./bin --exclude=./dist . | tar -x -C "$1"
		cd "$1"
		`+before+`
		make package VERSION=1.2.3 PUBLISHER=Contoso.Platform TYPE=Setup ARCHES=`+runtime.GOARCH, "bash", dir)
	cmd.Dir = bed.Checkout(t)
	cmd.Env = append(os.Environ(), "GOFLAGS=-buildvcs=auto", "MAKEFLAGS=")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return filepath.Join(dir, "dist", "1.2.3")
}

func TestStressAReleaseIsTheSameWhereverItIsBuilt(t *testing.T) {
	first := release(t, "a", "umask 022")
	second := release(t, "deeper/b", `
		umask 077; export TZ=Asia/Tokyo; chmod -R go= .; find . -exec touch -d 2011-11-11 {} +
		git init -q; git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a`)
	list := read(t, filepath.Join(first, "SHA256SUMS"))
	if d := cmp.Diff(list, read(t, filepath.Join(second, "SHA256SUMS"))); d != "" {
		t.Error(d)
	}

	binary := "afterboot-linux-" + runtime.GOARCH
	want := strings.Join([]string{
		"Afterboot-1.2.3-windows.zip", "Afterboot-1.2.3.zip", "afterboot-chart-1.2.3.tgz", "afterboot-image-1.2.3.tar", binary,
		"afterboot-windows-amd64.exe", "extension-windows.json", "extension.json", "version-windows.json", "version.json", "",
	}, ": OK\n")
	if got := run(t, nil, "env", "-C", second, "sha256sum", "-c", "SHA256SUMS").must(t); got != want {
		t.Errorf("sha256sum says:\n%s", got)
	}
	for what, text := range map[string]string{
		"early's default": run(t, nil, filepath.Join(first, binary), "early", "--help").must(t),
		"extension.json":  read(t, filepath.Join(first, "extension.json")),
	} {
		if !strings.Contains(text, `"Contoso.Platform.Setup"`) {
			t.Errorf("%s lacks the packaged name:\n%s", what, text)
		}
	}
}
