//go:build integration

package integration

import (
	"encoding/base64"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

func TestAReadOnlyWorkFolderIsNamed(t *testing.T) {
	t.Parallel()
	v := vmWithProgress(t)
	d := v.mountDisk("scratch", unix.MS_RDONLY)
	s := v.deploy(sections{public: "workDir: /scratch\n" + twoSteps})
	wantFailure(t, s, failure.CannotStart, `Step "second"`, "read-only file system", "Make the disk that holds "+d.dir+" writable")
	v.wantRecovery(sections{public: twoSteps})
}

func TestAWorkFolderThatTurnsReadOnlyIsNamed(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	d := v.mountDisk("scratch", 0)
	v.send(sections{public: "workDir: /scratch\nsteps: [{name: long, run: 'mark; hold; touch result'}]"})
	v.awaitMarks("long")
	d.remount(unix.MS_RDONLY)
	v.release()
	wantFailure(t, v.finish(), failure.CommandFailed, d.dir, "is read-only")
}

func TestScriptsRunWhereProgramsAreBarredAndAProgramIsToldWhyItCannot(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	d := v.mountDisk("scratch", unix.MS_NOEXEC)
	v.mountDisk("run", unix.MS_NOEXEC)
	store := newBlobStore(t, v.machine.Metadata)
	url := store.putJob("#!/bin/sh\nmark\n")
	s := v.deploy(sections{public: store.settings + `workDir: /scratch
steps:
- {name: inline, run: mark}
- {name: hashbang, run: "#!/bin/sh\nmark"}
- {name: interpreted, files: [` + url + `], run: sh job.sh}
- {name: direct, files: [` + url + `], run: ./job.sh}`})
	wantFailure(t, s, failure.CommandFailed, `Step "direct"`, d.dir, "mounted noexec", "workDir")
	v.wantMarks("inline", "hashbang", "interpreted")

	s = v.deploy(sections{public: "workDir: /scratch\nscript: " + base64.StdEncoding.EncodeToString([]byte("mark"))})
	wantFailure(t, s, failure.CannotStart, d.dir, "mounted noexec", "workDir")
}

func TestACustomScriptCommandGetsAStepsDiagnosisOfItsFolder(t *testing.T) {
	t.Parallel()
	for phrase, c := range map[string]struct {
		flags   uintptr
		command string
	}{
		"is mounted noexec": {unix.MS_NOEXEC, "cp /bin/true . && ./true"},
		"is read-only":      {0, "mount -o remount,bind,ro ../..; touch result"},
		"is full":           {0, "cat /dev/zero >result"},
	} {
		t.Run(phrase, func(t *testing.T) {
			t.Parallel()
			v := newVM(t)
			d := v.mountDisk("scratch", c.flags)
			s := v.deploy(sections{public: "workDir: /scratch\ncommandToExecute: " + c.command})
			if s.Code != int(failure.CommandFailed) || !containsAll(headline(s.Message), "command terminated with exit status=", d.dir, phrase) {
				t.Errorf("got %s", showStatus(s))
			}
		})
	}
}

func TestAStateFolderThatBarsProgramsIsNamed(t *testing.T) {
	t.Parallel()
	v, d := newVMWithDisk(t, stateOnly)
	d.remount(unix.MS_NOEXEC)
	wantFailure(t, v.deploy(sections{public: firstStep}), failure.MachineError, d.dir+" is mounted noexec")
	v.wantMarks()

	d.remount(0)
	bed.Must(t, v.agent.Enable(t.Context()))
	wantSuccess(t, v.finish())
	v.wantMarks("first")
}

func TestHardeningThatBarsTheRunnerIsReportedWhileThatIsPossible(t *testing.T) {
	t.Parallel()
	const fstab = `"$AFTERBOOT_ROOT/etc/fstab"`
	for name, c := range map[string]struct {
		harden, phrase string
		undo           func(vm, disk)
	}{
		"at once": {
			`mount -o remount,bind,noexec "$AFTERBOOT_ROOT/` + stateOnly + `"`, "is mounted noexec",
			func(_ vm, d disk) { d.remount(0) },
		},
		"from the next boot": {
			"echo /dev/sdb1 /var ext4 nodev,noexec 0 2 >" + fstab, "/etc/fstab mounts /var noexec",
			func(v vm, _ disk) { bed.Must(v.t, os.Remove(v.machine.Path("etc/fstab"))) },
		},
	} {
		steps := func(reboot string) sections {
			return sections{public: "steps: [{name: cis, run: 'mark; " + c.harden + "', reboot: " + reboot + "}, {name: next, run: mark}]"}
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v, _ := newVMWithDisk(t, stateOnly)
			s := v.deploy(steps("never"))
			if wantSuccess(t, s); !containsAll(s.Message, "Warning", c.phrase) {
				t.Errorf("there is no warning in %s", showStatus(s))
			}
		})
		t.Run(name+", before a reboot", func(t *testing.T) {
			t.Parallel()
			v, d := newVMWithDisk(t, stateOnly)
			wantFailure(t, v.deploy(steps("after")), failure.MachineError, `Step "cis"`, c.phrase, "reboot the machine yourself")

			c.undo(v, d)
			bed.Must(t, v.agent.Reboot(t.Context()))
			wantSuccess(t, v.finish())
			v.wantMarks("cis", "next")
		})
	}
}
