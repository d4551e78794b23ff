//go:build integration

package faults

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
	v := bed.NewVMWithProgress(t)
	d := v.MountDisk("scratch", unix.MS_RDONLY)
	s := v.Deploy(bed.Settings{Public: "workDir: /scratch\n" + bed.TwoSteps})
	bed.WantFailure(t, s, failure.CannotStart, `Step "second"`, "read-only file system", "Make the disk that holds "+d.Dir+" writable")
	v.WantRecovery(bed.Settings{Public: bed.TwoSteps})
}

func TestAWorkFolderThatTurnsReadOnlyIsNamed(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	d := v.MountDisk("scratch", 0)
	v.Send(bed.Settings{Public: "workDir: /scratch\nsteps: [{name: long, run: 'mark; hold; touch result'}]"})
	v.AwaitMarks("long")
	d.Remount(unix.MS_RDONLY)
	v.Release()
	bed.WantFailure(t, v.Finish(), failure.CommandFailed, d.Dir, "is read-only")
}

func TestScriptsRunWhereProgramsAreBarredAndAProgramIsToldWhyItCannot(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	d := v.MountDisk("scratch", unix.MS_NOEXEC)
	v.MountDisk("run", unix.MS_NOEXEC)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	url := store.PutJob("#!/bin/sh\nmark\n")
	s := v.Deploy(bed.Settings{Public: store.Settings + `workDir: /scratch
steps:
- {name: inline, run: mark}
- {name: hashbang, run: "#!/bin/sh\nmark"}
- {name: interpreted, files: [` + url + `], run: sh job.sh}
- {name: direct, files: [` + url + `], run: ./job.sh}`})
	bed.WantFailure(t, s, failure.CommandFailed, `Step "direct"`, d.Dir, "mounted noexec", "workDir")
	v.WantMarks("inline", "hashbang", "interpreted")

	s = v.Deploy(bed.Settings{Public: "workDir: /scratch\nscript: " + base64.StdEncoding.EncodeToString([]byte("mark"))})
	bed.WantFailure(t, s, failure.CannotStart, d.Dir, "mounted noexec", "workDir")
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
			v := bed.NewVM(t)
			d := v.MountDisk("scratch", c.flags)
			s := v.Deploy(bed.Settings{Public: "workDir: /scratch\ncommandToExecute: " + c.command})
			if s.Code != int(failure.CommandFailed) || !bed.ContainsAll(bed.Headline(s.Message), "command terminated with exit status=", d.Dir, phrase) {
				t.Errorf("got %s", bed.ShowStatus(s))
			}
		})
	}
}

func TestAStateFolderThatBarsProgramsIsNamed(t *testing.T) {
	t.Parallel()
	v, d := newVMWithDisk(t, bed.StateDir)
	d.Remount(unix.MS_NOEXEC)
	bed.WantFailure(t, v.Deploy(bed.Settings{Public: bed.FirstStep}), failure.MachineError, d.Dir+" is mounted noexec")
	v.WantMarks()

	d.Remount(0)
	bed.Must(t, v.Agent.Enable(t.Context()))
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("first")
}

func TestHardeningThatBarsTheRunnerIsReportedWhileThatIsPossible(t *testing.T) {
	t.Parallel()
	const fstab = `"$AFTERBOOT_ROOT/etc/fstab"`
	for name, c := range map[string]struct {
		harden, phrase string
		undo           func(bed.VM, bed.Disk)
	}{
		"at once": {
			`mount -o remount,bind,noexec "$AFTERBOOT_ROOT/` + bed.StateDir + `"`, "is mounted noexec",
			func(_ bed.VM, d bed.Disk) { d.Remount(0) },
		},
		"from the next boot": {
			"echo /dev/sdb1 /var ext4 nodev,noexec 0 2 >" + fstab, "/etc/fstab mounts /var noexec",
			func(v bed.VM, _ bed.Disk) { bed.Must(v.T, os.Remove(v.Machine.Path("etc/fstab"))) },
		},
	} {
		steps := func(reboot string) bed.Settings {
			return bed.Settings{Public: "steps: [{name: cis, run: 'mark; " + c.harden + "', reboot: " + reboot + "}, {name: next, run: mark}]"}
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v, _ := newVMWithDisk(t, bed.StateDir)
			s := v.Deploy(steps("never"))
			if bed.WantSuccess(t, s); !bed.ContainsAll(s.Message, "Warning", c.phrase) {
				t.Errorf("there is no warning in %s", bed.ShowStatus(s))
			}
		})
		t.Run(name+", before a reboot", func(t *testing.T) {
			t.Parallel()
			v, d := newVMWithDisk(t, bed.StateDir)
			bed.WantFailure(t, v.Deploy(steps("after")), failure.MachineError, `Step "cis"`, c.phrase, "reboot the machine yourself")

			c.undo(v, d)
			bed.Must(t, v.Agent.Reboot(t.Context()))
			bed.WantSuccess(t, v.Finish())
			v.WantMarks("cis", "next")
		})
	}
}
