//go:build integration

package isolate_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestOnlyLoopbackIsUp(t *testing.T) {
	interfaces, err := net.Interfaces()
	bed.Must(t, err)
	for _, each := range interfaces {
		if up := each.Flags&net.FlagUp != 0; up != (each.Name == "lo") {
			t.Errorf("%s has the flags %v", each.Name, each.Flags)
		}
	}
}

func TestSystemFilesAreReadOnly(t *testing.T) {
	for _, path := range []string{"/etc", "/usr/local/bin", "/var/lib", "/proc/sys/kernel"} {
		var mounted unix.Statfs_t
		bed.Must(t, unix.Statfs(path, &mounted))
		if mounted.Flags&unix.ST_RDONLY == 0 {
			t.Errorf("%s is writable", path)
		}
	}
}

func TestInitIsOursAndReapsOrphans(t *testing.T) {
	initProgram, err := os.Stat("/proc/1/exe")
	bed.Must(t, err)
	ownProgram, err := os.Stat("/proc/self/exe")
	bed.Must(t, err)
	if !os.SameFile(initProgram, ownProgram) {
		t.Fatal("PID 1 is not the test binary")
	}

	pid, err := exec.Command("sh", "-c", "true & echo $!").Output()
	bed.Must(t, err)
	bed.Eventually(t, func() error {
		if _, err := os.Stat("/proc/" + strings.TrimSpace(string(pid))); !errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("the orphan %s is still there", pid)
		}
		return nil
	})
}
