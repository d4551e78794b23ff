//go:build integration

package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/guestagent"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/reserve"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

// Where a disk can be mounted.
const (
	stateAndStatus = "var/lib"
	statusOnly     = "var/lib/waagent"
)

const noSpace = "no space left on device"

func newVMWithDisk(t *testing.T, path string) (bed.VM, bed.Disk) {
	s := bed.NewSimulated(t)
	d := s.MountDisk(path, 0)
	tenant, err := sim.NewTenant()
	bed.Must(t, err)
	agent, err := sim.NewAgent(tenant, s.Machine)
	bed.Must(t, err)
	return bed.VM{Simulated: s, Agent: guestagent.Agent{Agent: agent}}, d
}

// eachFullDisk runs a test for each of these mounts, with a way to use up its blocks and then its inodes.
func eachFullDisk(t *testing.T, paths []string, test func(t *testing.T, v bed.VM, d bed.Disk, fill func())) {
	t.Parallel()
	for _, path := range paths {
		for what, fill := range map[string]func(bed.Disk){"blocks": bed.Disk.FillBlocks, "inodes": bed.Disk.FillInodes} {
			t.Run(filepath.Base(path)+"/"+what, func(t *testing.T) {
				t.Parallel()
				v, d := newVMWithDisk(t, path)
				test(t, v, d, func() { fill(d) })
			})
		}
	}
}

// writeSettings does what the agent does before `enable`.
func writeSettings(v bed.VM, sequence int, s bed.Settings) {
	v.Agent.Sequence, v.Agent.Settings = sequence, s.File(v.T, v.Agent.Tenant)
	bed.Must(v.T, os.WriteFile(v.Agent.Handler.SettingsPath(sequence), v.Agent.Settings, 0o644))
}

// install leaves the extension ready for its first `enable`.
func install(v bed.VM) {
	var err error
	v.Agent.Handler, err = v.Agent.Unpack(bed.Package(v.T), "1.0.0")
	bed.Must(v.T, err)
	bed.Must(v.T, v.Agent.Run(v.T.Context(), v.Agent.Handler, "install"))
}

// enable runs the command alone. Unlike the agent it needs no room on the disk, and it can be called many times at once.
func enable(v bed.VM, sequence int) error {
	cmd := v.Machine.Command(v.T.Context(), filepath.Join(v.Agent.Handler.Dir, "bin/afterboot"), "enable")
	cmd.Dir, cmd.Env = v.Agent.Handler.Dir, append(cmd.Env, "ConfigSequenceNumber="+strconv.Itoa(sequence))
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("enable failed: %w: %s", err, said)
	}
	return nil
}

// awaitSuccess waits for a success that replaces an error.
func awaitSuccess(v bed.VM) status.Status {
	v.T.Helper()
	bed.Eventually(v.T, func() error {
		s, err := v.Agent.Status()
		if err == nil && s.State != status.Success {
			err = fmt.Errorf("the status is still %s", bed.ShowStatus(s))
		}
		return err
	})
	return v.Finish()
}

func TestADiskThatIsFullBeforeTheFirstEnableIsNamed(t *testing.T) {
	eachFullDisk(t, []string{stateAndStatus, bed.StateDir}, func(t *testing.T, v bed.VM, d bed.Disk, fill func()) {
		install(v)
		writeSettings(v, 0, bed.Settings{Public: bed.TwoSteps})
		fill()
		bed.Must(t, enable(v, 0))
		bed.WantFailure(t, v.Finish(), failure.MachineError, noSpace, "Free space on the disk that holds "+d.Dir)
		v.WantMarks()

		d.Free()
		bed.Must(t, enable(v, 0))
		bed.WantSuccess(t, v.Finish())
		v.WantMarks("first", "second")
	})
}

// manySteps follow FirstStep, and are more than the reserve has room for.
func manySteps() (steps string, marks []string) {
	steps, marks = bed.FirstStep, []string{"first"}
	for i := range 30 {
		steps, marks = steps+fmt.Sprintf("- {name: s%d, run: mark}\n", i), append(marks, fmt.Sprint("s", i))
	}
	return steps, marks
}

func TestAnUpdateOnAFullDiskWaitsForRoom(t *testing.T) {
	t.Parallel()
	for _, path := range []string{stateAndStatus, bed.StateDir} {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			v, d := newVMWithDisk(t, path)
			bed.WantSuccess(t, v.Deploy(bed.Settings{Public: bed.FirstStep}))
			steps, marks := manySteps()
			writeSettings(v, 1, bed.Settings{Public: steps})
			d.FillBlocks()
			bed.Must(t, enable(v, 1))
			v.Await(bed.WaitingFor("MachineError", noSpace, d.Dir))

			d.Free()
			bed.WantSuccess(t, v.Finish())
			v.WantMarks(marks...)
		})
	}
}

// heldThenNext works on another disk, where the end of a step frees nothing for the runner.
const heldThenNext = "workDir: /scratch\nsteps:\n- {name: long, run: 'mark; hold'}\n- {name: next, run: mark}\n"

// awaitHeld returns once the status has caught up with heldThenNext.
func awaitHeld(v bed.VM) {
	v.T.Helper()
	v.AwaitMarks("long")
	v.Await(bed.StepsAre("long: Running", "next: Pending"))
}

// betweenWrites calls fn while the runner can write no status, which would free room or refill the reserve.
func betweenWrites(v bed.VM, fn func()) {
	lock := flock.New(v.Machine.Path("run/afterboot/queue.lock"))
	bed.Must(v.T, lock.Lock())
	defer lock.Close()
	fn()
}

func TestAnOutcomeIsSavedOnAFullDiskAndOutlastsAPowerCut(t *testing.T) {
	eachFullDisk(t, []string{stateAndStatus, bed.StateDir}, func(t *testing.T, v bed.VM, d bed.Disk, fill func()) {
		v.Send(bed.Settings{Public: strings.Replace(heldThenNext, "name: next", "name: next, waitFor: /gate", 1)})
		awaitHeld(v)
		betweenWrites(v, fill)
		v.Release()
		v.Await(bed.StepsAre("long: Succeeded", "next: Running"))

		bed.Must(t, v.Machine.PowerCut())
		d.Free()
		bed.Must(t, os.WriteFile(v.Machine.Path("gate"), nil, 0o644))
		bed.Must(t, v.Agent.Enable(t.Context()))
		bed.WantSuccess(t, v.Finish())
		v.WantMarks("long", "next")
	})
}

func TestASuccessStaysOneOnAFullDiskHoweverLongItsReport(t *testing.T) {
	t.Parallel()
	v, d := newVMWithDisk(t, bed.StateDir)
	steps := []string{"workDir: /scratch\nsteps:"}
	for i := range 30 { // JSON takes six bytes for each of these, which outgrows the reserve
		steps = append(steps, fmt.Sprintf(`- {name: s%d, run: 'head -c 1100 < <(yes "<>")'}`, i))
	}
	v.Send(bed.Settings{Public: strings.Join(append(steps, "- {name: long, run: 'mark; hold'}"), "\n")})
	v.AwaitMarks("long")
	betweenWrites(v, d.FillBlocks)
	v.Release()
	bed.WantSuccess(t, v.Finish())

	d.FillBlocks()
	bed.Must(t, enable(v, 0))
	bed.WantSuccess(t, v.Finish())
}

func TestASuccessStaysOneWhenTheJournalCannotBeCompactedOrWitnessed(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]uintptr{bed.JournalFile: 0, bed.WitnessFile: unix.MS_RDONLY} {
		v := bed.NewVM(t)
		v.Send(bed.Settings{Public: heldThenNext})
		awaitHeld(v)
		path := v.InCheckpoint(name)
		betweenWrites(v, func() {
			bed.Must(t, unix.Mount(path, path, "", unix.MS_BIND, "")) // so that it cannot be replaced
			bed.Disk{T: t, Dir: path}.Remount(flags)
		})
		t.Cleanup(func() { bed.Must(t, unix.Unmount(path, unix.MNT_DETACH)) })
		v.Release()
		bed.WantSuccess(t, v.Finish())
	}
}

func TestAFullDiskUnderTheStatusAloneStopsNothing(t *testing.T) {
	eachFullDisk(t, []string{statusOnly}, func(t *testing.T, v bed.VM, _ bed.Disk, fill func()) {
		install(v)
		writeSettings(v, 0, bed.Settings{Public: heldThenNext})
		fill()
		bed.Must(t, enable(v, 0))
		awaitHeld(v)
		betweenWrites(v, fill)
		v.Release()
		bed.WantSteps(t, v.Finish(), "long: Succeeded", "next: Succeeded")
	})
}

func TestAFinalStatusThatFindsNoRoomIsWrittenOnceThereIsSome(t *testing.T) {
	t.Parallel()
	v, d := newVMWithDisk(t, statusOnly)
	v.Send(bed.Settings{Public: heldThenNext})
	awaitHeld(v)
	betweenWrites(v, func() {
		bed.RemoveAll(t, filepath.Join(v.Agent.Handler.Dir, "status/.reserve-*"))
		d.FillBlocks()
	})
	v.Release()
	bed.Eventually(t, func() error { _, err := v.Afterboot("status"); return err }) // which says that the success is recorded
	if s, err := v.Agent.Status(); err != nil || sim.Final(s) {
		t.Fatalf("the full disk has taken the status %s (%v)", bed.ShowStatus(s), err)
	}
	d.Free()
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("long", "next")
}

// The reserve is of no use on a disk that has turned read-only, nor once a step has deleted it.
func TestAnOutcomeThatCannotBeSavedIsKeptUntilItCanBe(t *testing.T) {
	t.Parallel()
	full := func(d bed.Disk) {
		bed.RemoveAll(d.T, filepath.Join(d.Dir, "checkpoint", bed.ReservePieces))
		d.FillBlocks()
	}
	for name, c := range map[string]struct {
		deadline, cause string
		spoil, mend     func(bed.Disk)
	}{
		"full":                   {"", noSpace, full, bed.Disk.Free},
		"full past the deadline": {bed.ShortDeadline, noSpace, full, bed.Disk.Free},
		"read-only": {"", "read-only file system", func(d bed.Disk) {
			records := bed.Disk{T: d.T, Dir: filepath.Join(d.Dir, "checkpoint")} // the open log keeps the whole from turning so
			bed.Must(d.T, unix.Mount(records.Dir, records.Dir, "", unix.MS_BIND, ""))
			records.Remount(unix.MS_RDONLY)
		}, func(d bed.Disk) { bed.Must(d.T, unix.Unmount(filepath.Join(d.Dir, "checkpoint"), unix.MNT_DETACH)) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v, d := newVMWithDisk(t, bed.StateDir)
			v.Send(bed.Settings{Public: heldThenNext + c.deadline})
			awaitHeld(v)
			betweenWrites(v, func() { c.spoil(d) })
			v.Release()
			if c.deadline == "" {
				v.Await(bed.WaitingFor("MachineError", c.cause, d.Dir, "goes on by itself"))
			} else {
				bed.WantFailure(t, v.Await(sim.Final), failure.MachineError, c.cause, d.Dir)
			}
			v.WantMarks("long")

			if c.mend(d); c.deadline != "" {
				v.Send(bed.Settings{Public: heldThenNext})
			}
			bed.WantSuccess(t, v.Finish())
			v.WantMarks("long", "next")
		})
	}
}

func TestADownloadThatFillsTheDiskFailsAndGivesTheRoomBack(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"one stream": 3 * bed.Mebibyte, "ranges": 6 * bed.Mebibyte} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v, d := newVMWithDisk(t, stateAndStatus)
			bed.WantSuccess(t, v.Deploy(bed.Settings{Public: bed.FirstStep}))
			store := bed.NewBlobStore(t, v.Machine.Metadata)
			store.Put("job.sh", append([]byte("mark; exit\n"), bed.Noise(size)...))
			settings := bed.Settings{Public: store.Settings + bed.SecondStepRuns(store.URL+"job.sh")}
			d.Leave(2 * bed.Mebibyte)
			bed.WantFailure(t, v.Deploy(settings), failure.MachineError, `Step "second"`, "job.sh", noSpace, "the disk that holds "+d.Dir)
			bed.Must(t, os.WriteFile(filepath.Join(d.Dir, "filler"), make([]byte, 3*bed.Mebibyte/2), 0o600))

			d.Free()
			v.WantRecovery(settings)
		})
	}
}

func TestOutputThatFillsTheDiskGivesWayAndKeepsItsEnd(t *testing.T) {
	t.Parallel()
	v, d := newVMWithDisk(t, stateAndStatus)
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: bed.FirstStep}))
	d.Leave(2 * bed.Mebibyte)
	s := v.Deploy(bed.Settings{Public: "steps: [{name: loud, run: 'seq 1000000; echo last words'}, {name: next, run: 'head -c 500000 /dev/zero >work'}]"})
	bed.WantSuccess(t, s)
	if !strings.HasSuffix(s.Substatus[0].Message, "1000000\nlast words") {
		t.Errorf("the end of the output is lost: %s", bed.ShowStatus(s))
	}
}

func TestAScriptThatFailsOnAFullDiskIsToldSo(t *testing.T) {
	t.Parallel()
	v, d := newVMWithDisk(t, stateAndStatus)
	s := v.Deploy(bed.Settings{Public: "steps: [{name: greedy, run: 'cat /dev/zero >" + d.Dir + "/filler'}]"})
	bed.WantFailure(t, s, failure.CommandFailed, `Step "greedy"`, d.Dir, "is full")
}

func TestAFullRunFolderIsNamed(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	d := v.MountDisk("run", 0)
	d.FillBlocks()
	bed.WantFailure(t, v.Deploy(bed.Settings{Public: bed.FirstStep}), failure.MachineError, noSpace, d.Dir)
	v.WantMarks()
	d.Free()
	bed.Must(t, v.Agent.Enable(t.Context()))
	awaitSuccess(v)
	v.WantMarks("first")
}

func TestADiskThatStaysFullFailsAtTheDeadlineAndCanBeLeft(t *testing.T) {
	t.Parallel()
	v, d := newVMWithDisk(t, bed.StateDir)
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: bed.FirstStep}))
	d.FillBlocks()
	steps, _ := manySteps()
	bed.WantFailure(t, v.Deploy(bed.Settings{Public: bed.ShortDeadline + steps}), failure.MachineError, noSpace, "the disk that holds "+d.Dir)

	bed.Must(t, v.Agent.Disable(t.Context()))
	_ = v.Agent.Run(t.Context(), v.Agent.Handler, "uninstall") // which cannot remove the mount point itself
	if bed.Exists(filepath.Join(d.Dir, "checkpoint")) {
		t.Error("removal left the checkpoint")
	}
}

// A program that logs on a full disk takes each piece of the reserve as soon as it is free.
func TestAFinalStatusGetsPastAProgramThatKeepsTheDiskFull(t *testing.T) {
	t.Parallel()
	v, d := newVMWithDisk(t, stateAndStatus)
	v.Send(bed.Settings{Public: "steps: [{name: long, run: 'mark; hold; exit 1'}]"})
	v.AwaitMarks("long")
	pieces := filepath.Join(v.Agent.Handler.Dir, "status/.reserve-*")
	bed.Eventually(t, func() error {
		betweenWrites(v, d.FillBlocks)
		if left, _ := filepath.Glob(pieces); len(left) > int(reserve.Routine) {
			return errors.New("progress reports have yet to use up their share")
		}
		return nil
	})
	v.Release()
	bed.WantFailure(t, v.Finish(), failure.CommandFailed, `Step "long"`, "is full")
}
