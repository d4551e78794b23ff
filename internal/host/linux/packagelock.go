//go:build linux

package linux

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/afterboot/afterboot/internal/host"
)

// packageLocks has each lock file with the way to find who holds it. The outer lock of a package manager comes first.
var packageLocks = []struct {
	path   string
	holder func(path string) (pid int, held bool)
}{
	{"/var/lib/dpkg/lock-frontend", recordLockHolder},
	{"/var/lib/dpkg/lock", recordLockHolder},
	{"/var/lib/apt/lists/lock", recordLockHolder},
	{"/var/cache/apt/archives/lock", recordLockHolder},
	{"/run/.tdnf-instance-lockfile", recordLockHolder}, // older versions of tdnf
	{"/run/.tdnf-instance-lockfile", flockHolder},      // newer ones
	{"/var/lib/dnf/system-repo.lock", recordLockHolder},
	{"/run/dnf/rpmtransaction.lock", recordLockHolder},
	{"/var/lib/dnf/rpmdb_lock.pid", pidFileHolder},
	{"/var/cache/dnf/metadata_lock.pid", pidFileHolder},
	{"/var/cache/dnf/download_lock.pid", pidFileHolder},
	{"/run/yum.pid", pidFileHolder},
	{"/run/zypp.pid", pidFileHolder},
	{"/var/lib/rpm/.rpm.lock", recordLockHolder},
	{"/usr/lib/sysimage/rpm/.rpm.lock", recordLockHolder},
}

// HeldPackageLock returns a lock that a package manager holds, if there is one.
func (m *machine) HeldPackageLock() (host.PackageLock, bool) {
	for _, lock := range packageLocks {
		if pid, held := lock.holder(m.Path(lock.path)); held {
			return host.PackageLock{Path: lock.path, Holder: describeProcess(pid)}, true
		}
	}
	return host.PackageLock{}, false
}

// describeProcess leaves out the arguments, which may hold a secret.
func describeProcess(pid int) string {
	name, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/comm")
	if err != nil { // it is in another PID namespace, or has just ended
		return ""
	}
	return fmt.Sprintf("%s, process %d", strings.TrimSpace(string(name)), pid)
}
