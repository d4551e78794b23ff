//go:build integration

// Package arm64 tests the package's arm64 binary, under an emulator.
package arm64

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/isolate"
)

// From Linux 6.7 on, a user namespace has a table of interpreters of its own. So the machine's stays as it is.
func TestMain(m *testing.M) { os.Exit(isolate.RunInUserNamespace(m)) }

// becomeARM64 has the tests' namespaces run arm64 programs, and name that processor to the package's launcher.
func becomeARM64(t *testing.T) {
	if runtime.GOARCH == "arm64" {
		return
	}
	if isolate.RealRoot() {
		t.Fatal("without a user namespace, the emulator would be registered for the whole machine")
	}
	qemu, table := bed.Component(t, "qemu-user"), t.TempDir()
	if err := unix.Mount("binfmt_misc", table, "binfmt_misc", 0, ""); err != nil {
		bed.Unavailable(t, "a binfmt_misc for one user namespace needs Linux 6.7: "+err.Error())
	}
	t.Cleanup(func() { bed.Must(t, unix.Unmount(table, unix.MNT_DETACH)) })

	// Debian's rule ends with the interpreter and its flags.
	rule := strings.Split(strings.TrimSpace(bed.ReadText(t, filepath.Join(qemu, "qemu-aarch64.conf"))), ":")
	rule[len(rule)-2] = filepath.Join(qemu, "qemu-aarch64-static")
	bed.Must(t, os.WriteFile(filepath.Join(table, "register"), []byte(strings.Join(rule, ":")), 0))

	const archFile = "/proc/sys/kernel/arch"
	arch := filepath.Join(t.TempDir(), "arch")
	bed.Must(t, os.WriteFile(arch, []byte("aarch64\n"), 0o644))
	bed.Must(t, unix.Mount(arch, archFile, "", unix.MS_BIND, ""))
	t.Cleanup(func() { bed.Must(t, unix.Unmount(archFile, unix.MNT_DETACH)) })
}
