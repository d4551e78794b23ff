//go:build integration

package wine

import (
	"errors"
	"fmt"
	"net/rpc"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wine/guest"
)

type (
	// Command is a program to run, with its folder, variables and input.
	Command = guest.Command
	// Result is a program's exit code and output.
	Result = guest.Result
)

// CutOff is the Code of a program that a reboot has ended.
const CutOff = -1

// call makes a call of the tests' program on the VM. No reboot comes meanwhile.
func call[Reply, Argument any](v *VM, name string, argument Argument) (reply Reply) {
	v.T.Helper()
	v.up.RLock()
	defer v.up.RUnlock()
	if err := v.guest.Call("Guest."+name, argument, &reply); err != nil {
		v.T.Fatalf("%s on the VM: %v", name, err)
	}
	return reply
}

// Start runs a command in the background. Wait returns how it has ended.
func (v *VM) Start(c Command) (wait func() Result) {
	v.up.RLock()
	defer v.up.RUnlock()
	var result Result
	running := v.guest.Go("Guest.Run", c, &result, nil)
	return func() Result {
		v.T.Helper()
		err := (<-running.Done).Error
		if _, refused := errors.AsType[rpc.ServerError](err); refused {
			v.T.Fatalf("cannot run %s: %v", c.Program, err)
		}
		if err != nil {
			return Result{Code: CutOff}
		}
		return result
	}
}

// Run runs a program, by its path or from the PATH that the machine booted with.
func (v *VM) Run(program string, args ...string) Result {
	v.T.Helper()
	return v.Start(Command{Program: program, Args: args})()
}

// CmdLine is the command by which cmd.exe runs a line as it is.
func CmdLine(line string) Command {
	return Command{Program: system32 + "cmd.exe", Line: `cmd.exe /d /s /c "` + line + `"`}
}

// Afterboot runs the installed program. On a machine without one, it runs a Download of it.
func (v *VM) Afterboot(args ...string) Result {
	v.T.Helper()
	if v.Exists(Program) {
		return v.Run(Program, args...)
	}
	return v.Run(v.Download(), args...)
}

// Download puts the program of Package where a person or a carrier might, and returns its path.
func (v *VM) Download() string {
	v.T.Helper()
	const dir = `C:\My Downloads`
	if !v.Exists(dir) {
		copyPackage(v.T, v.Package, v.Path(dir))
	}
	return dir + `\bin\afterboot.exe`
}

// WantCommand runs Afterboot, and checks its exit code and what it said.
func (v *VM) WantCommand(code int, phrase string, args ...string) {
	v.T.Helper()
	if got := v.Afterboot(args...); got.Code != code || !strings.Contains(got.Output, phrase) {
		v.T.Fatalf("afterboot %s: want exit code %d and %q, got %d:\n%s", args, code, phrase, got.Code, got.Output)
	}
}

// Value returns a string from the registry. The key is under HKEY_LOCAL_MACHINE. For other types, run reg.exe.
func (v *VM) Value(key, name string) (text string, exists bool) {
	v.T.Helper()
	value := call[guest.Value](v, "ReadValue", guest.Value{Key: key, Name: name})
	return value.Text, value.Exists
}

// SetValue writes such a string, and makes its key if need be.
func (v *VM) SetValue(key, name, text string) {
	v.T.Helper()
	call[guest.None](v, "WriteValue", guest.Value{Key: key, Name: name, Text: text})
}

// Processes returns the id of each process whose file has a name that starts so, such as "hold".
func (v *VM) Processes(start string) (ids []int) {
	v.T.Helper()
	for _, process := range call[[]guest.Process](v, "Processes", guest.None(false)) {
		if strings.HasPrefix(strings.ToLower(process.Name), start) {
			ids = append(ids, process.ID)
		}
	}
	return ids
}

// Service says how Afterboot's stands.
func (v *VM) Service() guest.Service {
	v.T.Helper()
	return call[guest.Service](v, "Service", ServiceName)
}

// KillRunner ends, with no warning, each process that the service has started. The service starts the runner again.
func (v *VM) KillRunner() {
	v.T.Helper()
	service := v.Service().Process
	children := slices.DeleteFunc(call[[]guest.Process](v, "Processes", guest.None(false)), func(p guest.Process) bool {
		return p.Parent != service || p.Name != "afterboot.exe" // another's parent may have had that id before
	})
	if service == 0 || len(children) == 0 {
		v.T.Fatal("there is no runner to kill")
	}
	for _, child := range children {
		call[guest.None](v, "Kill", child.ID)
	}
}

// KillService ends the service's own process with no warning. Wine starts no service again, so see StartService.
func (v *VM) KillService() {
	v.T.Helper()
	call[guest.None](v, "Kill", v.Service().Process)
}

// StartService does what Windows would after a crash, once the service counts as stopped.
func (v *VM) StartService() {
	v.T.Helper()
	bed.Eventually(v.T, func() error {
		if v.Service().Running {
			return errors.New("the service is still running")
		}
		return nil
	})
	call[guest.None](v, "StartService", ServiceName)
}

// Idle returns nil if no process of Afterboot's is running, and the machine is not about to reboot.
func (v *VM) Idle() error {
	v.T.Helper()
	reboots := v.Reboots()
	if ids := v.Processes("afterboot"); len(ids) > 0 {
		return fmt.Errorf("the processes %v of Afterboot are still running", ids)
	}
	starting, due := v.Service().Running, v.rebootIsDue()
	v.up.RLock() // a reboot that has taken the request away is counted before it lets go
	defer v.up.RUnlock()
	if starting || due || v.Reboots() != reboots {
		return errors.New("the service is running, or the machine reboots")
	}
	return nil
}

// AwaitIdle waits for Idle. Then no step can start, so the ledger is complete.
func (v *VM) AwaitIdle() {
	v.T.Helper()
	bed.EventuallyAfter(v.T, Slowness, v.Idle)
}

// Removed returns nil if nothing of Afterboot is left: no process, service, entry of the PATH, program or state.
func (v *VM) Removed() error {
	v.T.Helper()
	left := v.Idle()
	if v.Service().Exists {
		left = errors.Join(left, errors.New("the service is left"))
	}
	if path, _ := v.Value(EnvironmentKey, "Path"); strings.Contains(path, "Afterboot") {
		left = errors.Join(left, fmt.Errorf("the PATH is %s", path))
	}
	for _, dir := range []string{ProgramDir, Home} {
		if v.Exists(dir) {
			left = errors.Join(left, fmt.Errorf("%s is left, with %q", dir, bed.FilesUnder(v.T, v.Path(dir))))
		}
	}
	return left
}
