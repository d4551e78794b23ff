//go:build linux

package linux

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/moby/sys/atomicwriter"

	"github.com/afterboot/afterboot/internal/buildinfo"
	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/host"
)

// program is Afterboot's own copy of itself. The one that the agent unpacked goes
// with each upgrade, and one that a person ran may be in a folder that a reboot empties.
func (m *machine) program() string { return filepath.Join(m.StateDir(), "bin", "afterboot") }

// links put the program on PATH. On RHEL and SUSE, sudo does not look in /usr/local/bin.
func (m *machine) links() []string {
	return []string{m.Path("/usr/local/bin/afterboot"), m.Path("/usr/bin/afterboot")}
}

func (m *machine) Install() error {
	durable.RemoveLeftovers(filepath.Dir(m.program()))
	if err := m.copyProgram(); err != nil {
		return fmt.Errorf("cannot install the runner: %w", err)
	}
	if err := m.canRunProgramsNow(); err != nil {
		return err
	}
	// The links are a convenience: /usr may be read-only, or have an afterboot of its own.
	_ = durable.MkdirAll(m.Path("/usr/local/bin"), 0o755) // which a minimal image may lack
	for _, link := range m.links() {
		_ = os.Symlink(m.program(), link)
	}
	return m.installService()
}

func (m *machine) Preinstall() error {
	if durable.Exists(m.program()) {
		return nil
	}
	if err := durable.MkdirAll(m.StateDir(), 0o711); err != nil {
		return err
	}
	return m.copyProgram()
}

func (m *machine) copyProgram() error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	if buildinfo.Same(self, m.program()) {
		return nil
	}
	dir := filepath.Dir(m.program())
	if err := durable.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	defer fault.Around("install", m.program())()
	copied, err := atomicwriter.New(m.program(), 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, self)
	if err := errors.Join(err, copied.Close()); err != nil {
		return err
	}
	return durable.SyncDir(dir)
}

func (m *machine) InstalledVersion() string {
	line, err := tool(m.env, m.program(), "--version")
	words := strings.Fields(line)
	if err != nil || len(words) == 0 {
		return ""
	}
	return words[len(words)-1]
}

func (m *machine) Uninstall() error {
	for _, link := range m.links() {
		if target, _ := os.Readlink(link); target != m.program() {
			continue
		}
		if err := os.Remove(link); err != nil {
			return err
		}
	}
	return errors.Join(m.removeService(), m.removeCheckTimers(), m.SetPoller(false)) // the runner first, as it sets the others
}

func (m *machine) StartRunner() error {
	if m.hasSystemd() {
		_, err := m.systemctl("start", "--no-block", serviceName)
		return err
	}
	return m.startDetached(host.RunnerCommand)
}

// startDetached runs the installed program where there is no systemd.
func (m *machine) startDetached(args ...string) error {
	cmd := exec.Command(m.program(), args...)
	cmd.Env = m.env.Essential()
	defer fault.Around("start", m.program())()
	return detach(cmd)
}

func (m *machine) Replaced() bool {
	// Under qemu-user, a Stat of this path would find the emulator, and the runner would start itself again without end.
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return false
	}
	defer self.Close()
	mine, err := self.Stat()
	if err != nil {
		return false
	}
	installed, err := os.Stat(m.program())
	return err == nil && !os.SameFile(mine, installed)
}

func (m *machine) BecomeInstalled(command ...string) error {
	return syscall.Exec(m.program(), append([]string{m.program(), host.RunnerCommand}, command...), m.env)
}
