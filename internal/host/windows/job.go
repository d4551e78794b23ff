//go:build windows

package windows

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/poll"
)

// tagVariable marks every process of one command, wherever it moves.
const tagVariable = "AFTERBOOT_ATTEMPT_ID"

// endPatience is how long ended processes may take to go, as one that waits for a driver does.
const endPatience = 10 * time.Second

// job is a job object: all the processes of one command.
type job struct {
	handle windows.Handle
	// tag names the beacon, an event that exists for as long as the runner waits for the command.
	tag    string
	beacon windows.Handle
}

func beaconName(tag string) (*uint16, error) {
	return windows.UTF16PtrFromString(`Global\Afterboot-command-` + tag)
}

// newJob returns one whose processes end when it is closed.
func newJob() (*job, error) {
	j := &job{tag: rand.Text()}
	name, _ := beaconName(j.tag) // it has no NUL
	var jobErr, beaconErr error
	j.handle, jobErr = windows.CreateJobObject(nil, nil)
	j.beacon, beaconErr = windows.CreateEvent(nil, 0, 0, name)
	if err := errors.Join(jobErr, beaconErr, j.limit(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)); err != nil {
		j.close()
		return nil, fmt.Errorf("cannot make a job object: %w", err)
	}
	return j, nil
}

// limit always lets a process ask to leave the job, since an installer that is refused would fail.
func (j *job) limit(flags uint32) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = flags | windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK
	_, err := windows.SetInformationJobObject(j.handle, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	return err
}

// start lets the process run only once it is in the job, so that no child of it can be outside.
// It gets a console that nobody sees, without which PowerShell has nowhere to print.
func (j *job) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr.CreationFlags |= windows.CREATE_SUSPENDED | windows.CREATE_NO_WINDOW
	if err := cmd.Start(); err != nil {
		return err
	}
	var err error
	handleErr := cmd.Process.WithHandle(func(process uintptr) {
		if err = windows.AssignProcessToJobObject(j.handle, windows.Handle(process)); err == nil {
			err = resumeProcess(windows.Handle(process))
		}
	})
	if err := errors.Join(handleErr, err); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return fmt.Errorf("cannot put it into a job object: %w", err)
	}
	return nil
}

// letLive spares what the command has left running, such as a daemon.
func (j *job) letLive() { _ = j.limit(0) } // it has worked once already

// end ends every process, and waits until they have let go of their files. Windows has no gentler way.
func (j *job) end() {
	_ = windows.TerminateJobObject(j.handle, 1) // or else closing it does
	_ = poll.Until(context.Background(), 10*time.Millisecond, endPatience, func() (bool, error) {
		var count jobAccounting
		err := windows.QueryInformationJobObject(j.handle, windows.JobObjectBasicAccountingInformation,
			uintptr(unsafe.Pointer(&count)), uint32(unsafe.Sizeof(count)), nil)
		return count.activeProcesses == 0, err
	})
}

func (j *job) close() {
	_ = windows.CloseHandle(j.handle)
	_ = windows.CloseHandle(j.beacon)
}

func (m *machine) CalledByStep() bool {
	name, err := beaconName(m.env.Get(tagVariable))
	if err != nil {
		return false
	}
	beacon, err := windows.OpenEvent(windows.SYNCHRONIZE, false, name)
	return err == nil && windows.CloseHandle(beacon) == nil
}

// Terminate kills the process, since Windows has no signal that asks one to end.
func (*machine) Terminate(pid int) error {
	p, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer p.Release() //nolint:errcheck // the handle goes with this process
	return p.Kill()
}

// detach starts a process that outlives this one.
func detach(cmd *exec.Cmd) error {
	cmd.Dir = systemRoot()
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.CreationFlags = windows.DETACHED_PROCESS
	if err := cmd.Start(); err != nil {
		return err
	}
	return cmd.Process.Release()
}
