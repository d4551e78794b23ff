//go:build integration && slow

package simulator

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// goInstall commits the checkout's sources to a new repository, installs both commands from its URL, and
// returns their folder. Every other module comes from this machine's cache, which is only read.
func goInstall(t *testing.T, version string) string {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", `
		module=$(go list -m) downloads=$(go env GOMODCACHE)/cache/download
		PATH=$(go env GOROOT)/bin:$PATH
		mkdir "$1/repository"
		tar -c --exclude=./.[!.]* --exclude=./bin --exclude=./dist . | tar -x -C "$1/repository"
		cd "$1"
		export GIT_CONFIG_GLOBAL=$1/gitconfig GIT_CONFIG_NOSYSTEM=1
		git config --global "url.file://$1/repository.insteadOf" "https://$module"
		git -C repository init -q
		git -C repository add .
		git -C repository -c user.name=a -c user.email=a@example.com commit -q -m a
		git -C repository tag "$2"
		export GOENV=off GOTOOLCHAIN=local GOSUMDB=off GOPROXY=file://$downloads GONOPROXY=$module
		export GOMODCACHE=$1/modules GOCACHE=$3 GOBIN=$1/bin GOFLAGS='-modcacherw -trimpath' CGO_ENABLED=0
		go install "$module/cmd/afterboot@$2" "$module/cmd/afterboot-sim@$2"`, "bash", dir, version, buildCache(t))
	cmd.Dir = bed.Checkout(t)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	bed.Must(t, os.Chmod(dir, 0o755)) // for the laptop's user
	return filepath.Join(dir, "bin")
}

func buildCache(t *testing.T) string {
	t.Helper()
	path, err := exec.CommandContext(t.Context(), "go", "env", "GOCACHE").Output()
	bed.Must(t, err)
	return strings.TrimSpace(string(path))
}

func TestStressGoInstallAndTheZipRunTheDemoOutsideTheCheckout(t *testing.T) {
	const version = "v0.9.9"
	l, bin := newLaptop(t), goInstall(t, version)
	l.program = filepath.Join(bin, "afterboot-sim")
	if said, err := exec.CommandContext(t.Context(), filepath.Join(bin, "afterboot"), "--version").Output(); err != nil || !strings.Contains(string(said), version[1:]) {
		t.Errorf("the version is %q: %v", said, err)
	}
	// With no handler named, the simulator takes the one that was installed beside it.
	for _, handler := range []string{"", "package.zip"} {
		_, story := l.simulate(0, slices.Concat(demoArguments, []string{"--handler=" + handler})...)
		bed.WantInOrder(t, story, "Rebooted", "[redacted]", "Succeeded: 3 ran, 0 skipped.", "Succeeded: 1 ran, 2 skipped.")
	}
}
