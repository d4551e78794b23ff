//go:build linux

package linux

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/internal/host"
)

func (*machine) StateOf(info fs.FileInfo) host.FileState { return stateOf(info) }

func stateOf(info fs.FileInfo) host.FileState {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return host.FileState{}
	}
	return host.FileState{Inode: stat.Ino, Size: stat.Size, Modified: stat.Mtim.Nano(), Changed: stat.Ctim.Nano()}
}

func (*machine) Unshared(file *os.File) bool {
	var stat unix.Stat_t
	if unix.Fstat(int(file.Fd()), &stat) != nil || stat.Nlink != 1 {
		return false
	}
	// The kernel grants a write lease only to a file's sole user.
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		return false
	}
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	return err == nil
}

func (*machine) SameDisk(a, b string) bool {
	var first, second unix.Stat_t
	return unix.Stat(a, &first) == nil && unix.Stat(b, &second) == nil && first.Dev == second.Dev
}

func (*machine) FreeSpace(path string) (int64, bool) {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return 0, false
	}
	return int64(stat.Bavail) * stat.Bsize, true
}

// Authorities returns the system's bundle of certificate authorities as it is now. Go reads it once per process.
func (*machine) Authorities() []byte {
	for _, path := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"} {
		if pem, err := os.ReadFile(path); err == nil {
			return pem
		}
	}
	return nil
}
