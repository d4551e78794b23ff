//go:build linux

package overlay

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/internal/sim/confine"
)

// entranceName is what this program is called while it takes a command into the copy.
const entranceName = "afterboot-sim: entrance"

// keptCapabilities are root's powers over files, users and its own processes. The others reach past
// the copy: to mounts, swap, modules, devices, the clock and the firewall.
const keptCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
	1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_SETFCAP |
	1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_NET_RAW | 1<<unix.CAP_SYS_CHROOT | 1<<unix.CAP_AUDIT_WRITE

// Wrap makes a command run in the copy, by way of this program, whose main must call Enter.
func (o *Overlay) Wrap(cmd *exec.Cmd) {
	cmd.Args = append([]string{entranceName, o.Path("/"), cmd.Path}, cmd.Args...)
	cmd.Path = "/proc/self/exe"
}

// Enter becomes the command that Wrap was given, if this process was started for that.
// Otherwise it returns nil.
func Enter() error {
	if os.Args[0] != entranceName {
		return nil
	}
	root := os.Args[1]
	program := os.Args[2]
	dir, err := syscall.Getwd()
	if err != nil {
		return err
	}
	if err := unix.Chroot(root); err != nil {
		return fmt.Errorf("cannot enter the overlay: %w", err)
	}
	if err := os.Chdir(dir); err != nil {
		return err
	}
	runtime.LockOSThread() // capabilities belong to a thread
	if _, err := confine.Drop(^uint64(keptCapabilities)); err != nil {
		return fmt.Errorf("cannot give up root's power over this computer: %w", err)
	}
	return fmt.Errorf("cannot run %s: %w", program, syscall.Exec(program, os.Args[3:], os.Environ()))
}
