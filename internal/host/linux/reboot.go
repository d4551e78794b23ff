//go:build linux

package linux

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lazy"
)

// Reboot goes through the first program on env's PATH that speaks for the init system.
func (m *machine) Reboot(env host.Env) error {
	for _, way := range [][]string{{"systemctl", "reboot"}, {"shutdown", "-r", "now"}, {"reboot"}} {
		_, err := tool(env, way[0], way[1:]...)
		if err == nil || m.ShuttingDown() {
			return nil
		}
		missing := errors.Is(err, exec.ErrNotFound)
		notInCharge := way[0] == "systemctl" && !m.hasSystemd()
		if !missing && !notInCharge {
			return err
		}
	}
	return fmt.Errorf("%w: no systemctl, shutdown or reboot works here", host.ErrNoWayToReboot)
}

// FlagReboot does as Debian's packages do.
func (m *machine) FlagReboot() error {
	return durable.WriteFile(m.Path("/run/reboot-required"), []byte("*** System restart required ***\n"), 0o644)
}

// rebootFlags are the files by which Debian's and SUSE's packages ask for a reboot.
var rebootFlags = []string{"/run/reboot-required", "/var/run/reboot-required", "/run/reboot-needed"}

// kernelFlaggers set Debian's flag for a new kernel. Where there is none, nothing does.
var kernelFlaggers = []string{"/etc/kernel/postinst.d/update-notifier", "/etc/kernel/postinst.d/unattended-upgrades"}

// containerMarks show a machine whose kernel is not its own, so that a reboot would not change it.
var containerMarks = []string{"/run/systemd/container", "/run/.containerenv", "/.dockerenv"}

func (m *machine) RebootRequired(env host.Env) bool {
	if slices.ContainsFunc(rebootFlags, m.has) {
		return true
	}
	if required, answered := askNeedsRestarting(env); answered {
		return required
	}
	if slices.ContainsFunc(kernelFlaggers, m.has) || slices.ContainsFunc(containerMarks, m.has) {
		return false
	}
	return m.hasNewKernel()
}

// rebootVerdict tells a package manager's yes from its lack of the plugin, which exits with 1 too.
var rebootVerdict = lazy.Compile(`(?i)reboot is (required|suggested)`)

func askNeedsRestarting(env host.Env) (required, answered bool) {
	_, err := tool(env, "needs-restarting", "-r")
	if err == nil {
		return false, true
	}
	if exit, ran := errors.AsType[*exec.ExitError](err); ran && exit.ExitCode() == 1 {
		return true, true // or it broke, and then only a reboot makes sure
	}
	inEnglish := env.With("LC_ALL", "C").With("LANGUAGE", "")
	for _, manager := range []string{"dnf", "tdnf"} {
		output, err := tool(inEnglish, manager, "needs-restarting", "-r")
		if err == nil || rebootVerdict.MatchString(output) {
			return err != nil, true
		}
	}
	return false, false
}

// hasNewKernel reports whether a kernel that is newer than the running one has been installed in this boot.
// One that was there before has been passed over by the boot loader, and would be again at every reboot.
func (m *machine) hasNewKernel() bool {
	running, err := m.firstOf("/proc/sys/kernel/osrelease")
	if err != nil {
		return false
	}
	now := time.Now()
	booted := now.Add(-m.Uptime())
	entries, _ := os.ReadDir(m.Path("/boot"))
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		kind, release, _ := strings.Cut(entry.Name(), "-")
		isKernel := kind == "vmlinuz" || kind == "Image"
		info, err := entry.Info()
		if !isKernel || err != nil {
			return false
		}
		installed := time.Unix(0, stateOf(info).Changed) // a package keeps the time of modification from its build
		inThisBoot := installed.After(booted) && !installed.After(now)
		return inThisBoot && slices.Compare(numbersIn(release), numbersIn(running)) > 0
	})
}

// releaseNumbers ends at the first word, such as the "el9" of 5.14.0-427.13.1.el9_4.x86_64.
var releaseNumbers = lazy.Compile(`^\d+([.-]\d+)*`)

func numbersIn(release string) (numbers []int) {
	for field := range strings.FieldsFuncSeq(releaseNumbers().FindString(release), func(r rune) bool { return r == '.' || r == '-' }) {
		number, _ := strconv.Atoi(field)
		numbers = append(numbers, number)
	}
	return numbers
}
