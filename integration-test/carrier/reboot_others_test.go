//go:build integration

package carrier

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
	"github.com/afterboot/afterboot/internal/sim"
)

const rebootingSteps = "steps: [{name: kernel, run: mark, reboot: after}, {name: last, run: mark}]"

// withCloudInit is a guest, still switched off, with the real cloud-init and the package ready to be enabled.
func withCloudInit(t *testing.T, runcmd string) *carried {
	c := newCarried(t)
	c.UnpackExtension()
	c.enableCloudInit("#cloud-config\nruncmd: ['" + runcmd + "']")
	return c
}

// finishAfterReboot waits for the end of rebootingSteps.
func finishAfterReboot(g nspawn.VM, marks ...string) {
	g.T.Helper()
	g.AwaitBoot(2)
	bed.WantSuccess(g.T, g.Finish())
	g.WantMarks(marks...)
}

func TestAnExtensionsRebootLetsRuncmdFinish(t *testing.T) {
	t.Parallel()
	c := withCloudInit(t, "mark begin; hold; mark end")
	c.Boot()
	c.AwaitMarks("begin")
	c.Enable(bed.Settings{Public: rebootingSteps})
	c.Await(bed.WaitingFor("waiting to reboot until cloud-init has finished"))
	c.Release()
	finishAfterReboot(c.VM, "begin", "kernel", "end", "last")
}

func TestARuncmdThatWaitsForAfterbootIsLetGoBeforeTheReboot(t *testing.T) {
	t.Parallel()
	c := withCloudInit(t, "mark begin; hold; afterboot status --wait || mark exit$?")
	c.Boot()
	c.AwaitMarks("begin")
	c.Enable(bed.Settings{Public: rebootingSteps})
	c.Await(bed.WaitingFor("waiting to reboot until cloud-init has finished"))
	c.Release()
	finishAfterReboot(c.VM, "begin", "kernel", "exit3", "last")
}

func TestACarrierThatWaitsForAfterbootIsLetGoWhenTheRunWaitsForIt(t *testing.T) {
	t.Parallel()
	const applyAndWait = "/opt/afterboot apply --detach /opt/settings.yaml; afterboot status --wait || mark exit$?"
	withSettings := func(t *testing.T, settings string) *carried {
		c := newCarried(t)
		bed.WriteProgram(t, c.Root+"/opt/afterboot", bed.ReadText(t, c.tools+"/afterboot"))
		c.WriteFile("/opt/settings.yaml", settings)
		return c
	}
	t.Run("cloud-init", func(t *testing.T) {
		t.Parallel()
		c := withSettings(t, "steps: [{name: late, run: mark, waitFor: cloud-init}]")
		c.enableCloudInit("#cloud-config\nruncmd: ['" + applyAndWait + "']")
		c.Boot()
		c.AwaitMarks("exit3", "late")
	})
	t.Run("an extension", func(t *testing.T) {
		t.Parallel()
		c := withSettings(t, rebootingSteps)
		c.Boot()
		c.handle(customScriptName, applyAndWait, nil)
		c.AwaitBoot(2)
		c.AwaitMarks("kernel", "exit3", "last")
	})
}

func TestWaitForCloudInitEndsWhenThatWillNeverFinish(t *testing.T) {
	t.Parallel()
	waiting := bed.Settings{Public: "{deadline: 30s, steps: [{name: late, run: mark, waitFor: cloud-init}]}"}
	t.Run("its last stage was killed", func(t *testing.T) {
		t.Parallel()
		c := withCloudInit(t, "mark begin; hold")
		c.Boot()
		c.AwaitMarks("begin")
		c.Enable(waiting)
		c.Await(bed.WaitingFor("cloud-init to finish"))
		c.Run("systemctl kill --signal KILL cloud-final.service")
		bed.WantSuccess(t, c.Finish())
		c.Run("test ! -e /run/cloud-init/result.json")
	})
	t.Run("its units are disabled", func(t *testing.T) {
		t.Parallel()
		c := withCloudInit(t, "mark never")
		bed.Must(t, os.RemoveAll(c.Root+nspawn.UnitsDir+"cloud-init.target.wants"))
		c.Boot()
		c.Run("test -e /run/cloud-init/enabled")
		c.Enable(waiting)
		bed.WantSuccess(t, c.Finish())
		c.WantMarks("late")
	})
}

// Debian 12's systemd lets root pass an inhibitor unless it is told to check them, as version 257 does by itself.
func TestARebootThatAnInhibitorRefusesIsAskedForAgainAndNotForced(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	bed.WriteProgram(t, g.Root+"/usr/local/bin/systemctl", "#!/bin/sh\nexec /usr/bin/systemctl --check-inhibitors=yes \"$@\"\n")
	g.Run("systemd-run systemd-inhibit --what shutdown --who APT --why installing sh -c 'mark begin; hold; mark end'")
	g.AwaitMarks("begin")
	g.Enable(bed.Settings{Public: rebootingSteps})
	g.Await(bed.WaitingFor("asking again for the reboot", "APT"))
	g.Release()
	finishAfterReboot(g, "begin", "kernel", "end", "last")
}

func TestSudoFindsTheProgramWithoutUsrLocalBin(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	g.Enable(bed.Settings{Public: "steps: [{name: only, run: mark}]"})
	bed.WantSuccess(t, g.Finish())
	g.Run("env PATH=/sbin:/bin:/usr/sbin:/usr/bin afterboot status") // RHEL's secure_path
	g.Run("cd " + nspawn.HandlerDir + " && bin/afterboot uninstall && test ! -L /usr/bin/afterboot")
}

// packageLockers take a lock in the way that each package manager does. Closing the file frees it.
var packageLockers = []struct {
	name, path string
	lock       func(*os.File) error
}{
	{"dpkg", "/var/lib/dpkg/lock-frontend", lockRecord},
	{"older tdnf", "/run/.tdnf-instance-lockfile", lockRecord},
	{"newer tdnf", "/run/.tdnf-instance-lockfile", func(f *os.File) error { return syscall.Flock(int(f.Fd()), syscall.LOCK_EX) }},
	{"dnf5", "/run/dnf/rpmtransaction.lock", lockRecord},
	{"zypper", "/run/zypp.pid", func(f *os.File) error {
		_, err := fmt.Fprintln(f, os.Getpid())
		return err
	}},
}

func lockRecord(f *os.File) error {
	return syscall.FcntlFlock(f.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK})
}

func TestStepsAndRebootsWaitForEachPackageManagerAndNameIt(t *testing.T) {
	t.Parallel()
	holder := fmt.Sprintf("(held by %s, process %d)", strings.TrimSpace(bed.ReadText(t, "/proc/self/comm")), os.Getpid())
	for _, manager := range packageLockers {
		t.Run(manager.name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			path := v.Machine.Path(manager.path)
			bed.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
			file, err := os.Create(path)
			bed.Must(t, err)
			bed.Must(t, manager.lock(file))

			v.Send(bed.Settings{Public: "steps: [{name: install, run: mark, waitFor: package-lock}]"})
			v.Await(bed.WaitingFor("waiting for the package lock "+manager.path, holder))
			v.Send(bed.Settings{Public: rebootingSteps})
			v.Await(bed.WaitingFor("waiting to reboot until the package lock "+manager.path, holder))
			if v.Machine.PowerRequest() != sim.NoRequest {
				t.Fatal("the reboot did not wait")
			}
			bed.Must(t, file.Truncate(0))
			bed.Must(t, file.Close())
			awaitRebootRequest(v)
			v.WantMarks("kernel")
		})
	}
}

func awaitRebootRequest(v bed.VM) {
	v.T.Helper()
	bed.Eventually(v.T, func() error {
		if request := v.Machine.PowerRequest(); request != sim.RebootRequest {
			return fmt.Errorf("the machine has been asked for %q", request)
		}
		return nil
	})
}
