//go:build integration

package integration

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
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/reserve"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

// disk is a small file system of its own, in the tests' mount namespace.
type disk struct {
	t   *testing.T
	dir string
}

// mountDisk must come before anything is put in the folder.
func (s simulated) mountDisk(path string, flags uintptr) disk {
	d := disk{s.t, s.machine.Path(path)}
	bed.Must(s.t, os.MkdirAll(d.dir, 0o755))
	bed.Must(s.t, unix.Mount("tmpfs", d.dir, "tmpfs", flags, "mode=755,size=96m,nr_inodes=400"))
	s.t.Cleanup(func() { bed.Must(s.t, unix.Unmount(d.dir, unix.MNT_DETACH)) })
	return d
}

func (d disk) remount(flags uintptr) {
	bed.Must(d.t, unix.Mount("", d.dir, "", unix.MS_REMOUNT|unix.MS_BIND|flags, ""))
}

// leave takes all but so many bytes.
func (d disk) leave(bytes int64) {
	var stat unix.Statfs_t
	bed.Must(d.t, unix.Statfs(d.dir, &stat))
	if take := int64(stat.Bfree)*stat.Bsize - bytes; take > 0 {
		file, err := os.CreateTemp(d.dir, "filler")
		bed.Must(d.t, err)
		defer file.Close()
		if err := unix.Fallocate(int(file.Fd()), 0, 0, take); errors.Is(err, unix.ENOSPC) {
			d.leave(bytes) // something else wrote meanwhile
		} else {
			bed.Must(d.t, err)
		}
	}
}

func (d disk) fillBlocks() { d.leave(0) }

func (d disk) fillInodes() {
	for {
		file, err := os.CreateTemp(d.dir, "filler")
		if errors.Is(err, unix.ENOSPC) {
			return
		}
		bed.Must(d.t, errors.Join(err, file.Close()))
	}
}

func (d disk) free() { removeAll(d.t, filepath.Join(d.dir, "filler*")) }

func removeAll(t *testing.T, pattern string) {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("there is no %s", pattern)
	}
	for _, path := range paths {
		bed.Must(t, os.Remove(path))
	}
}

// Where a disk can be mounted.
const (
	stateAndStatus = "var/lib"
	stateOnly      = "var/lib/afterboot"
	statusOnly     = "var/lib/waagent"
)

const noSpace = "no space left on device"

func newVMWithDisk(t *testing.T, path string) (vm, disk) {
	s := newSimulated(t)
	d := s.mountDisk(path, 0)
	agent, err := sim.NewAgent(s.machine)
	bed.Must(t, err)
	return vm{simulated: s, agent: agent}, d
}

// eachFullDisk runs a test for each of these mounts, with a way to use up its blocks and then its inodes.
func eachFullDisk(t *testing.T, paths []string, test func(t *testing.T, v vm, d disk, fill func())) {
	t.Parallel()
	for _, path := range paths {
		for what, fill := range map[string]func(disk){"blocks": disk.fillBlocks, "inodes": disk.fillInodes} {
			t.Run(filepath.Base(path)+"/"+what, func(t *testing.T) {
				t.Parallel()
				v, d := newVMWithDisk(t, path)
				test(t, v, d, func() { fill(d) })
			})
		}
	}
}

// writeSettings does what the agent does before `enable`.
func (v vm) writeSettings(sequence int, s sections) {
	v.agent.Sequence, v.agent.Settings = sequence, s.file(v.t, v.agent.Tenant)
	bed.Must(v.t, os.WriteFile(v.agent.Handler.SettingsPath(sequence), v.agent.Settings, 0o644))
}

// install leaves the extension ready for its first `enable`.
func (v vm) install() {
	var err error
	v.agent.Handler, err = v.agent.Unpack(bed.Package(v.t), "1.0.0")
	bed.Must(v.t, err)
	bed.Must(v.t, v.agent.Run(v.t.Context(), v.agent.Handler, "install"))
}

// enable runs the command alone. Unlike the agent it needs no room on the disk, and it can be called many times at once.
func (v vm) enable(sequence int) error {
	cmd := v.machine.Command(v.t.Context(), filepath.Join(v.agent.Handler.Dir, "bin/afterboot"), "enable")
	cmd.Dir, cmd.Env = v.agent.Handler.Dir, append(cmd.Env, "ConfigSequenceNumber="+strconv.Itoa(sequence))
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("enable failed: %w: %s", err, said)
	}
	return nil
}

// awaitSuccess waits for a success that replaces an error.
func (v vm) awaitSuccess() status.Status {
	v.t.Helper()
	bed.Eventually(v.t, func() error {
		s, err := v.agent.Status()
		if err == nil && s.State != status.Success {
			err = fmt.Errorf("the status is still %s", showStatus(s))
		}
		return err
	})
	return v.finish()
}

func TestADiskThatIsFullBeforeTheFirstEnableIsNamed(t *testing.T) {
	eachFullDisk(t, []string{stateAndStatus, stateOnly}, func(t *testing.T, v vm, d disk, fill func()) {
		v.install()
		v.writeSettings(0, sections{public: twoSteps})
		fill()
		bed.Must(t, v.enable(0))
		wantFailure(t, v.finish(), failure.MachineError, noSpace, "Free space on the disk that holds "+d.dir)
		v.wantMarks()

		d.free()
		bed.Must(t, v.enable(0))
		wantSuccess(t, v.finish())
		v.wantMarks("first", "second")
	})
}

// manySteps follow firstStep, and are more than the reserve has room for.
func manySteps() (steps string, marks []string) {
	steps, marks = firstStep, []string{"first"}
	for i := range 30 {
		steps, marks = steps+fmt.Sprintf("- {name: s%d, run: mark}\n", i), append(marks, fmt.Sprint("s", i))
	}
	return steps, marks
}

func TestAnUpdateOnAFullDiskWaitsForRoom(t *testing.T) {
	t.Parallel()
	for _, path := range []string{stateAndStatus, stateOnly} {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			v, d := newVMWithDisk(t, path)
			wantSuccess(t, v.deploy(sections{public: firstStep}))
			steps, marks := manySteps()
			v.writeSettings(1, sections{public: steps})
			d.fillBlocks()
			bed.Must(t, v.enable(1))
			v.await(waitingFor("MachineError", noSpace, d.dir))

			d.free()
			wantSuccess(t, v.finish())
			v.wantMarks(marks...)
		})
	}
}

// heldThenNext works on another disk, where the end of a step frees nothing for the runner.
const heldThenNext = "workDir: /scratch\nsteps:\n- {name: long, run: 'mark; hold'}\n- {name: next, run: mark}\n"

// awaitHeld returns once the status has caught up with heldThenNext.
func (v vm) awaitHeld() {
	v.t.Helper()
	v.awaitMarks("long")
	v.await(stepsAre("long: Running", "next: Pending"))
}

// betweenWrites calls fn while the runner can write no status, which would free room or refill the reserve.
func (v vm) betweenWrites(fn func()) {
	lock := flock.New(v.machine.Path("run/afterboot/queue.lock"))
	bed.Must(v.t, lock.Lock())
	defer lock.Close()
	fn()
}

func TestAnOutcomeIsSavedOnAFullDiskAndOutlastsAPowerCut(t *testing.T) {
	eachFullDisk(t, []string{stateAndStatus, stateOnly}, func(t *testing.T, v vm, d disk, fill func()) {
		v.send(sections{public: strings.Replace(heldThenNext, "name: next", "name: next, waitFor: /gate", 1)})
		v.awaitHeld()
		v.betweenWrites(fill)
		v.release()
		v.await(stepsAre("long: Succeeded", "next: Running"))

		bed.Must(t, v.machine.PowerCut())
		d.free()
		bed.Must(t, os.WriteFile(v.machine.Path("gate"), nil, 0o644))
		bed.Must(t, v.agent.Enable(t.Context()))
		wantSuccess(t, v.finish())
		v.wantMarks("long", "next")
	})
}

func TestASuccessStaysOneOnAFullDiskHoweverLongItsReport(t *testing.T) {
	t.Parallel()
	v, d := newVMWithDisk(t, stateOnly)
	steps := []string{"workDir: /scratch\nsteps:"}
	for i := range 30 { // JSON takes six bytes for each of these, which outgrows the reserve
		steps = append(steps, fmt.Sprintf(`- {name: s%d, run: 'head -c 1100 < <(yes "<>")'}`, i))
	}
	v.send(sections{public: strings.Join(append(steps, "- {name: long, run: 'mark; hold'}"), "\n")})
	v.awaitMarks("long")
	v.betweenWrites(d.fillBlocks)
	v.release()
	wantSuccess(t, v.finish())

	d.fillBlocks()
	bed.Must(t, v.enable(0))
	wantSuccess(t, v.finish())
}

func TestASuccessStaysOneWhenItCannotBeNoted(t *testing.T) {
	t.Parallel()
	for _, record := range []string{"report.json", "run.json"} {
		v := newVM(t)
		v.send(sections{public: heldThenNext})
		v.awaitHeld()
		path := v.machine.Path(stateOnly, "checkpoint", record)
		v.betweenWrites(func() { bed.Must(t, unix.Mount(path, path, "", unix.MS_BIND, "")) }) // so that it cannot be replaced
		t.Cleanup(func() { bed.Must(t, unix.Unmount(path, unix.MNT_DETACH)) })
		v.release()
		wantSuccess(t, v.finish())
	}
}

func TestAFullDiskUnderTheStatusAloneStopsNothing(t *testing.T) {
	eachFullDisk(t, []string{statusOnly}, func(t *testing.T, v vm, _ disk, fill func()) {
		v.install()
		v.writeSettings(0, sections{public: heldThenNext})
		fill()
		bed.Must(t, v.enable(0))
		v.awaitHeld()
		v.betweenWrites(fill)
		v.release()
		wantSteps(t, v.finish(), "long: Succeeded", "next: Succeeded")
	})
}

func TestAFinalStatusThatFindsNoRoomIsWrittenOnceThereIsSome(t *testing.T) {
	t.Parallel()
	v, d := newVMWithDisk(t, statusOnly)
	v.send(sections{public: heldThenNext})
	v.awaitHeld()
	v.betweenWrites(func() {
		removeAll(t, filepath.Join(v.agent.Handler.Dir, "status/.reserve-*"))
		d.fillBlocks()
	})
	v.release()
	bed.Eventually(t, func() error {
		if log, _ := os.ReadFile(filepath.Join(v.agent.LogDir(), "runner.log")); strings.Count(string(log), "starting a pass") < 2 {
			return errors.New("the runner has not tried again")
		}
		return nil
	})
	d.free()
	wantSuccess(t, v.finish())
	v.wantMarks("long", "next")
}

// The reserve is of no use on a disk that has turned read-only, nor once a step has deleted it.
func TestAnOutcomeThatCannotBeSavedIsKeptUntilItCanBe(t *testing.T) {
	t.Parallel()
	full := func(d disk) {
		removeAll(d.t, filepath.Join(d.dir, "checkpoint/.reserve-*"))
		d.fillBlocks()
	}
	for name, c := range map[string]struct {
		deadline, cause string
		spoil, mend     func(disk)
	}{
		"full":                   {"", noSpace, full, disk.free},
		"full past the deadline": {shortDeadline, noSpace, full, disk.free},
		"read-only": {"", "read-only file system", func(d disk) {
			records := disk{d.t, filepath.Join(d.dir, "checkpoint")} // the open log keeps the whole from turning so
			bed.Must(d.t, unix.Mount(records.dir, records.dir, "", unix.MS_BIND, ""))
			records.remount(unix.MS_RDONLY)
		}, func(d disk) { bed.Must(d.t, unix.Unmount(filepath.Join(d.dir, "checkpoint"), unix.MNT_DETACH)) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v, d := newVMWithDisk(t, stateOnly)
			v.send(sections{public: heldThenNext + c.deadline})
			v.awaitHeld()
			v.betweenWrites(func() { c.spoil(d) })
			v.release()
			if c.deadline == "" {
				v.await(waitingFor("MachineError", c.cause, d.dir, "goes on by itself"))
			} else {
				wantFailure(t, v.await(sim.Final), failure.MachineError, c.cause, d.dir)
			}
			v.wantMarks("long")

			if c.mend(d); c.deadline != "" {
				v.send(sections{public: heldThenNext})
			}
			wantSuccess(t, v.finish())
			v.wantMarks("long", "next")
		})
	}
}

func TestADownloadThatFillsTheDiskFailsAndGivesTheRoomBack(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"one stream": 3 * mebibyte, "ranges": 6 * mebibyte} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v, d := newVMWithDisk(t, stateAndStatus)
			wantSuccess(t, v.deploy(sections{public: firstStep}))
			store := newBlobStore(t, v.machine.Metadata)
			store.put("job.sh", append([]byte("mark; exit\n"), noise(size)...))
			settings := sections{public: store.settings + secondStepRuns(store.url+"job.sh")}
			d.leave(2 * mebibyte)
			wantFailure(t, v.deploy(settings), failure.MachineError, `Step "second"`, "job.sh", noSpace, "the disk that holds "+d.dir)
			bed.Must(t, os.WriteFile(filepath.Join(d.dir, "filler"), make([]byte, 3*mebibyte/2), 0o600))

			d.free()
			v.wantRecovery(settings)
		})
	}
}

func TestOutputThatFillsTheDiskGivesWayAndKeepsItsEnd(t *testing.T) {
	t.Parallel()
	v, d := newVMWithDisk(t, stateAndStatus)
	wantSuccess(t, v.deploy(sections{public: firstStep}))
	d.leave(2 * mebibyte)
	s := v.deploy(sections{public: "steps: [{name: loud, run: 'seq 1000000; echo last words'}, {name: next, run: 'head -c 500000 /dev/zero >work'}]"})
	wantSuccess(t, s)
	if !strings.HasSuffix(s.Substatus[0].Message, "1000000\nlast words") {
		t.Errorf("the end of the output is lost: %s", showStatus(s))
	}
}

func TestAScriptThatFailsOnAFullDiskIsToldSo(t *testing.T) {
	t.Parallel()
	v, d := newVMWithDisk(t, stateAndStatus)
	s := v.deploy(sections{public: "steps: [{name: greedy, run: 'cat /dev/zero >" + d.dir + "/filler'}]"})
	wantFailure(t, s, failure.CommandFailed, `Step "greedy"`, d.dir, "is full")
}

func TestAFullRunFolderIsNamed(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	d := v.mountDisk("run", 0)
	d.fillBlocks()
	wantFailure(t, v.deploy(sections{public: firstStep}), failure.MachineError, noSpace, d.dir)
	v.wantMarks()
	d.free()
	bed.Must(t, v.agent.Enable(t.Context()))
	v.awaitSuccess()
	v.wantMarks("first")
}

func TestADiskThatStaysFullFailsAtTheDeadlineAndCanBeLeft(t *testing.T) {
	t.Parallel()
	v, d := newVMWithDisk(t, stateOnly)
	wantSuccess(t, v.deploy(sections{public: firstStep}))
	d.fillBlocks()
	steps, _ := manySteps()
	wantFailure(t, v.deploy(sections{public: shortDeadline + steps}), failure.MachineError, noSpace, "the disk that holds "+d.dir)

	bed.Must(t, v.agent.Disable(t.Context()))
	_ = v.agent.Run(t.Context(), v.agent.Handler, "uninstall") // which cannot remove the mount point itself
	if bed.Exists(filepath.Join(d.dir, "checkpoint")) {
		t.Error("removal left the checkpoint")
	}
}

// A program that logs on a full disk takes each piece of the reserve as soon as it is free.
func TestAFinalStatusGetsPastAProgramThatKeepsTheDiskFull(t *testing.T) {
	t.Parallel()
	v, d := newVMWithDisk(t, stateAndStatus)
	v.send(sections{public: "steps: [{name: long, run: 'mark; hold; exit 1'}]"})
	v.awaitMarks("long")
	pieces := filepath.Join(v.agent.Handler.Dir, "status/.reserve-*")
	bed.Eventually(t, func() error {
		v.betweenWrites(d.fillBlocks)
		if left, _ := filepath.Glob(pieces); len(left) > int(reserve.Routine) {
			return errors.New("progress reports have yet to use up their share")
		}
		return nil
	})
	v.release()
	wantFailure(t, v.finish(), failure.CommandFailed, `Step "long"`, "is full")
}
