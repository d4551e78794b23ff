//go:build integration

// Package nspawn boots a throw-away Debian guest with real systemd. The guest shares the tests'
// network, so it reaches their servers on loopback, and it comes back by itself when it reboots.
package nspawn

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/isolate"
)

// exitReboot is how systemd-nspawn says that the guest wants to be started again.
const exitReboot = 133

const guestPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Guest is one machine with a disk of its own.
type Guest struct {
	// Root is the guest's disk, which a test may read and write at any time. What the guest mounts
	// itself, such as /run and /tmp, does not show here.
	Root string
	// Written has all that the disk has been given since it was an image. It is only for reading.
	Written string
	// Options are more arguments for systemd-nspawn. Set them before Boot.
	Options []string

	t       testing.TB
	name    string
	tools   string
	console string
	cgroup  *cgroup
	boots   atomic.Int32
	cut     atomic.Bool // the boot is ending by PowerCut
}

// New returns a guest that is switched off, so that the test can prepare its disk. Each
// layer is a folder with more files for that, which shows wherever the image has nothing.
func New(t testing.TB, layers ...string) *Guest {
	t.Helper()
	tools, image := bed.Component(t, "nspawn"), filepath.Join(bed.Component(t, "guest"), "root")
	if !isolate.RealRoot() {
		bed.Unavailable(t, "systemd-nspawn needs root")
	}
	name := "guest-" + strings.ToLower(rand.Text()[:8])
	root := overlay(t, strings.Join(append([]string{image}, layers...), ":"))
	for _, timer := range []string{"apt-daily.timer", "apt-daily-upgrade.timer"} { // they take apt's locks at random times
		bed.Must(t, os.Symlink(os.DevNull, filepath.Join(root, "etc/systemd/system", timer)))
	}
	return &Guest{
		Root:    root,
		Written: filepath.Join(filepath.Dir(root), "upper"),
		t:       t,
		name:    name,
		tools:   tools,
		console: filepath.Join(t.TempDir(), "console"),
		cgroup:  newCgroup(t, name),
	}
}

func overlay(t testing.TB, lower string) string {
	dir := t.TempDir()
	for _, name := range []string{"root", "upper", "work"} {
		bed.Must(t, os.Mkdir(filepath.Join(dir, name), 0o755))
	}
	root := filepath.Join(dir, "root")
	options := fmt.Sprintf("lowerdir=%s,upperdir=%[2]s/upper,workdir=%[2]s/work", lower, dir)
	if err := unix.Mount("overlay", root, "overlay", 0, options); err != nil {
		bed.Unavailable(t, "cannot mount an overlay for the guest: "+err.Error())
	}
	t.Cleanup(func() { bed.Must(t, unix.Unmount(root, unix.MNT_DETACH)) })
	return root
}

// Boot switches the guest on, until the test ends, and waits for it to be up.
func (g *Guest) Boot() {
	g.t.Helper()
	console, err := os.Create(g.console)
	bed.Must(g.t, err)
	power, cut := context.WithCancel(context.Background())
	off := make(chan struct{})
	go func() {
		defer close(off)
		defer console.Close()
		g.keepRunning(power, console)
	}()
	g.t.Cleanup(func() {
		if g.t.Failed() {
			journal, _ := g.Try("journalctl --no-pager --output=short-precise --lines=80")
			screen, _ := os.ReadFile(g.console)
			g.t.Logf("journal:\n%s\nconsole:\n%s", journal, screen[max(0, len(screen)-2000):])
		}
		cut()
		<-off
	})
	g.AwaitBoot(1)
}

func (g *Guest) keepRunning(power context.Context, console *os.File) {
	for {
		g.boots.Add(1)
		err := g.command(power, console).Run()
		if power.Err() != nil {
			return
		}
		exit, exited := errors.AsType[*exec.ExitError](err)
		if rebooted := exited && exit.ExitCode() == exitReboot; !rebooted && !g.cut.Swap(false) {
			g.t.Errorf("the guest went down without asking for a reboot: %v", err)
			return
		}
		if err := g.cgroup.removeChildren(); err != nil {
			g.t.Error(err)
			return
		}
	}
}

// command shows systemd-nspawn a unified cgroup hierarchy, whichever kind the machine uses.
func (g *Guest) command(power context.Context, console *os.File) *exec.Cmd {
	cmd := exec.CommandContext(power, "unshare", "--mount",
		"sh", "-ec", `mount -t cgroup2 cgroup2 /sys/fs/cgroup; exec "$@"`, "sh",
		filepath.Join(g.tools, "usr/bin/systemd-nspawn"), "--boot", "--directory="+g.Root, "--machine="+g.name,
		"--register=no", "--keep-unit", "--link-journal=no", "--resolv-conf=off", "--timezone=off", "--console=read-only")
	cmd.Args = append(cmd.Args, g.Options...)
	libraries, _ := filepath.Glob(g.tools + "/usr/lib/*-linux-gnu")
	private, _ := filepath.Glob(g.tools + "/usr/lib/*-linux-gnu/systemd")
	cmd.Env = []string{guestPath, "LD_LIBRARY_PATH=" + strings.Join(append(private, libraries...), ":")}
	cmd.Stdout, cmd.Stderr = console, console
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(g.cgroup.dir.Fd())}
	cmd.Cancel = g.cgroup.kill
	return cmd
}

// Boots counts how often the guest has been started.
func (g *Guest) Boots() int { return int(g.boots.Load()) }

// AwaitBoot waits until the guest's nth boot, or a later one, has reached multi-user.target.
func (g *Guest) AwaitBoot(n int) {
	g.t.Helper()
	bed.Eventually(g.t, func() error {
		if boots := g.Boots(); boots < n {
			return fmt.Errorf("the guest is in boot %d, not %d", boots, n)
		}
		_, err := g.Try("systemctl is-active multi-user.target")
		return err
	})
}

// Reboot reboots the guest as its administrator would, and waits for it to be up again.
func (g *Guest) Reboot() {
	g.t.Helper()
	next := g.Boots() + 1
	// The shutdown may end the command before it can return.
	if _, err := g.Try("systemctl reboot"); err != nil {
		g.t.Log(err)
	}
	g.AwaitBoot(next)
}

// PowerCut ends all of the guest's processes with no warning, and waits for it to be up again. Unsynced writes survive.
func (g *Guest) PowerCut() {
	g.t.Helper()
	next := g.Boots() + 1
	initPID, err := g.cgroup.initPID()
	bed.Must(g.t, err)
	pid, err := strconv.Atoi(initPID)
	bed.Must(g.t, err)
	g.cut.Store(true)
	bed.Must(g.t, unix.Kill(pid, unix.SIGKILL)) // the kernel ends the rest of its namespace
	g.AwaitBoot(next)
}

// Run runs a shell script in the guest as root, and returns its trimmed output. It must succeed.
func (g *Guest) Run(script string) string {
	g.t.Helper()
	output, err := g.Try(script)
	bed.Must(g.t, err)
	return output
}

// Try is Run for a script that may fail, or a guest that may be down.
func (g *Guest) Try(script string) (string, error) {
	initPID, err := g.cgroup.initPID()
	if err != nil {
		return "", err
	}
	// A shell waits for the script. If nsenter did, it would stop for good when a shutdown stops its child, and the guest could never end.
	cmd := exec.Command("nsenter", "--target", initPID, "--all", "--root", "--wd", "--no-fork", "sh", "-c", `sh -ec "$0"; exit`, script)
	cmd.Env = []string{guestPath}
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("in the guest, %q ended with %w: %s", script, err, output)
	}
	return strings.TrimSpace(string(output)), err
}

// WriteFile puts a file, and any folders above it, on the guest's disk.
func (g *Guest) WriteFile(path, content string) {
	g.t.Helper()
	path = filepath.Join(g.Root, path)
	bed.Must(g.t, os.MkdirAll(filepath.Dir(path), 0o755))
	bed.Must(g.t, os.WriteFile(path, []byte(content), 0o644))
}
