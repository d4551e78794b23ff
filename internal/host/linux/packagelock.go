//go:build linux

package linux

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/internal/lazy"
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

// HeldPackageLock leaves out the holder's arguments, which may hold a secret.
func (m *machine) HeldPackageLock() string {
	for _, lock := range packageLocks {
		pid, held := lock.holder(m.Path(lock.path))
		if !held {
			continue
		}
		if holder, _ := inspect(pid); holder.name != "" {
			return fmt.Sprintf("the package lock %s (held by %s, process %d)", lock.path, holder.name, pid)
		}
		return "the package lock " + lock.path // its holder is in another PID namespace, or has just ended
	}
	return ""
}

// recordLockHolder finds a lock that was taken with fcntl.
func recordLockHolder(path string) (pid int, held bool) {
	file, err := os.Open(path)
	if err != nil {
		return 0, false
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock)
	return int(lock.Pid), err == nil && lock.Type != unix.F_UNLCK
}

// flockLine gives the process and the inode of a lock in /proc/locks. The line of one who only waits has an arrow.
var flockLine = lazy.Compile(`(?m)^\d+: FLOCK +\w+ +\w+ +(\d+) \w+:\w+:(\d+) `)

// flockHolder finds a lock that was taken with flock. To try the lock would be to get in a package manager's way.
func flockHolder(path string) (pid int, held bool) {
	file, err := os.Stat(path)
	if err != nil {
		return 0, false
	}
	state := stateOf(file)
	locks, _ := os.ReadFile("/proc/locks")
	for _, match := range flockLine().FindAllStringSubmatch(string(locks), -1) {
		pid, _ := strconv.Atoi(match[1])
		// The device that is listed is not always the one that Stat gives.
		if match[2] == strconv.FormatUint(state.Inode, 10) && hasOpen(pid, file) {
			return pid, true
		}
	}
	return 0, false
}

func hasOpen(pid int, file os.FileInfo) bool {
	descriptors, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/fd/*")
	return slices.ContainsFunc(descriptors, func(descriptor string) bool {
		open, err := os.Stat(descriptor)
		return err == nil && os.SameFile(open, file)
	})
}

// pidFileHolder ignores a file that is older than the process which it names. A crash has left that, and the number is in use again.
func pidFileHolder(path string) (pid int, held bool) {
	const tolerance = 5 * time.Second // for coarse file times, and a clock that has been corrected
	info, err := os.Stat(path)
	if err != nil {
		return 0, false
	}
	data, _ := os.ReadFile(path)
	pid, _ = strconv.Atoi(strings.TrimSpace(string(data)))
	holder, alive := inspect(pid)
	return pid, alive && time.Since(info.ModTime()) < holder.age()+tolerance
}
