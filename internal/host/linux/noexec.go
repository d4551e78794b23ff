//go:build linux

package linux

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

func (m *machine) CanRunPrograms() error {
	if err := m.canRunProgramsNow(); err != nil {
		return err
	}
	fstab, _ := os.ReadFile(m.Path("/etc/fstab")) // without one there is nothing to fear
	if point := noExecIn(string(fstab), stateDir); point != "" {
		return fmt.Errorf("/etc/fstab mounts %s noexec, so after a reboot the runner in %s cannot be started%s", point, stateDir, norAnyExtension)
	}
	return nil
}

const norAnyExtension = "; nor can any extension if that covers the guest agent's folder"

func (m *machine) canRunProgramsNow() error {
	if isNoExec(m.StateDir()) {
		return fmt.Errorf("%s is mounted noexec, so the runner cannot be started%s", m.StateDir(), norAnyExtension)
	}
	return nil
}

// noExecIn returns the mount point under which an fstab puts path, if it bars programs there.
func noExecIn(fstab, path string) string {
	var point string
	var barred bool
	for line := range strings.Lines(fstab) {
		fields := strings.Fields(line)
		if len(fields) < 4 || strings.HasPrefix(fields[0], "#") || !within(fields[1], path) || len(filepath.Clean(fields[1])) < len(point) {
			continue
		}
		auto, noExec := true, false
		for option := range strings.SplitSeq(fields[3], ",") { // the last word counts
			switch option {
			case "noexec", "user", "users":
				noExec = true
			case "exec":
				noExec = false
			case "auto", "noauto":
				auto = option == "auto"
			}
		}
		if auto {
			point, barred = filepath.Clean(fields[1]), noExec
		}
	}
	if !barred {
		return ""
	}
	return point
}

func isNoExec(path string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && stat.Flags&unix.ST_NOEXEC != 0
}
