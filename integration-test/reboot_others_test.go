//go:build integration

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/sim"
)

const rebootingSteps = "steps: [{name: kernel, run: mark, reboot: after}, {name: last, run: mark}]"

// withCloudInit is a guest, still switched off, with the real cloud-init and the package ready to be enabled.
func withCloudInit(t *testing.T, runcmd string) *carried {
	c := newCarried(t)
	c.unpackExtension()
	c.enableCloudInit("#cloud-config\nruncmd: ['" + runcmd + "']")
	return c
}

// finishAfterReboot waits for the end of rebootingSteps.
func (g guest) finishAfterReboot(marks ...string) {
	g.t.Helper()
	g.AwaitBoot(2)
	wantSuccess(g.t, g.finish())
	g.wantMarks(marks...)
}

func TestAnExtensionsRebootLetsRuncmdFinish(t *testing.T) {
	t.Parallel()
	c := withCloudInit(t, "mark begin; hold; mark end")
	c.Boot()
	c.awaitMarks("begin")
	c.enable(sections{public: rebootingSteps})
	c.await(waitingFor("waiting to reboot until cloud-init has finished"))
	c.release()
	c.finishAfterReboot("begin", "kernel", "end", "last")
}

func TestARuncmdThatWaitsForAfterbootIsLetGoBeforeTheReboot(t *testing.T) {
	t.Parallel()
	c := withCloudInit(t, "mark begin; hold; afterboot status --wait || mark exit$?")
	c.Boot()
	c.awaitMarks("begin")
	c.enable(sections{public: rebootingSteps})
	c.await(waitingFor("waiting to reboot until cloud-init has finished"))
	c.release()
	c.finishAfterReboot("begin", "kernel", "exit3", "last")
}

func TestACarrierThatWaitsForAfterbootIsLetGoWhenTheRunWaitsForIt(t *testing.T) {
	t.Parallel()
	const applyAndWait = "/opt/afterboot apply --detach /opt/settings.yaml; afterboot status --wait || mark exit$?"
	withSettings := func(t *testing.T, settings string) *carried {
		c := newCarried(t)
		bed.WriteProgram(t, c.Root+"/opt/afterboot", readText(t, c.tools+"/afterboot"))
		c.WriteFile("/opt/settings.yaml", settings)
		return c
	}
	t.Run("cloud-init", func(t *testing.T) {
		t.Parallel()
		c := withSettings(t, "steps: [{name: late, run: mark, waitFor: cloud-init}]")
		c.enableCloudInit("#cloud-config\nruncmd: ['" + applyAndWait + "']")
		c.Boot()
		c.awaitMarks("exit3", "late")
	})
	t.Run("an extension", func(t *testing.T) {
		t.Parallel()
		c := withSettings(t, rebootingSteps)
		c.Boot()
		c.handle(customScriptName, applyAndWait, nil)
		c.AwaitBoot(2)
		c.awaitMarks("kernel", "exit3", "last")
	})
}

func TestWaitForCloudInitEndsWhenThatWillNeverFinish(t *testing.T) {
	t.Parallel()
	waiting := sections{public: "{deadline: 30s, steps: [{name: late, run: mark, waitFor: cloud-init}]}"}
	t.Run("its last stage was killed", func(t *testing.T) {
		t.Parallel()
		c := withCloudInit(t, "mark begin; hold")
		c.Boot()
		c.awaitMarks("begin")
		c.enable(waiting)
		c.await(waitingFor("cloud-init to finish"))
		c.Run("systemctl kill --signal KILL cloud-final.service")
		wantSuccess(t, c.finish())
		c.Run("test ! -e /run/cloud-init/result.json")
	})
	t.Run("its units are disabled", func(t *testing.T) {
		t.Parallel()
		c := withCloudInit(t, "mark never")
		bed.Must(t, os.RemoveAll(c.Root+unitsDir+"cloud-init.target.wants"))
		c.Boot()
		c.Run("test -e /run/cloud-init/enabled")
		c.enable(waiting)
		wantSuccess(t, c.finish())
		c.wantMarks("late")
	})
}

// Debian 12's systemd lets root pass an inhibitor unless it is told to check them, as version 257 does by itself.
func TestARebootThatAnInhibitorRefusesIsAskedForAgainAndNotForced(t *testing.T) {
	t.Parallel()
	g := bootGuest(t)
	bed.WriteProgram(t, g.Root+"/usr/local/bin/systemctl", "#!/bin/sh\nexec /usr/bin/systemctl --check-inhibitors=yes \"$@\"\n")
	g.Run("systemd-run systemd-inhibit --what shutdown --who APT --why installing sh -c 'mark begin; hold; mark end'")
	g.awaitMarks("begin")
	g.enable(sections{public: rebootingSteps})
	g.await(waitingFor("asking again for the reboot", "APT"))
	g.release()
	g.finishAfterReboot("begin", "kernel", "end", "last")
}

func TestSudoFindsTheProgramWithoutUsrLocalBin(t *testing.T) {
	t.Parallel()
	g := bootGuest(t)
	g.enable(sections{public: "steps: [{name: only, run: mark}]"})
	wantSuccess(t, g.finish())
	g.Run("env PATH=/sbin:/bin:/usr/sbin:/usr/bin afterboot status") // RHEL's secure_path
	g.Run("cd " + guestHandlerDir + " && bin/afterboot uninstall && test ! -L /usr/bin/afterboot")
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
	holder := fmt.Sprintf("(held by %s, process %d)", strings.TrimSpace(readText(t, "/proc/self/comm")), os.Getpid())
	for _, manager := range packageLockers {
		t.Run(manager.name, func(t *testing.T) {
			t.Parallel()
			v := newVM(t)
			path := v.machine.Path(manager.path)
			bed.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
			file, err := os.Create(path)
			bed.Must(t, err)
			bed.Must(t, manager.lock(file))

			v.send(sections{public: "steps: [{name: install, run: mark, waitFor: package-lock}]"})
			v.await(waitingFor("waiting for the package lock "+manager.path, holder))
			v.send(sections{public: rebootingSteps})
			v.await(waitingFor("waiting to reboot until the package lock "+manager.path, holder))
			if v.machine.PowerRequest() != sim.NoRequest {
				t.Fatal("the reboot did not wait")
			}
			bed.Must(t, file.Truncate(0))
			bed.Must(t, file.Close())
			v.awaitRebootRequest()
			v.wantMarks("kernel")
		})
	}
}

func (v vm) awaitRebootRequest() {
	v.t.Helper()
	bed.Eventually(v.t, func() error {
		if request := v.machine.PowerRequest(); request != sim.RebootRequest {
			return fmt.Errorf("the machine has been asked for %q", request)
		}
		return nil
	})
}
