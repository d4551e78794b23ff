//go:build windows

package main

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"

	"github.com/afterboot/afterboot/integration-test/bed/wine/guest"
	"github.com/afterboot/afterboot/integration-test/bed/wine/guest/certstore"
)

// Guest has the calls that the tests make.
type Guest struct{}

// Run takes the output in a file: a pipe would be held open by whatever the program leaves running.
func (Guest) Run(c guest.Command, result *guest.Result) error {
	output, err := os.CreateTemp(probeDir, "output")
	if err != nil {
		return err
	}
	defer os.Remove(output.Name())
	defer output.Close()

	cmd := exec.Command(c.Program, c.Args...)
	cmd.Dir, cmd.Env = c.Dir, append(os.Environ(), c.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.Stdin), output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: c.Line, CreationFlags: windows.CREATE_NO_WINDOW}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return err
	}
	said, err := os.ReadFile(output.Name())
	*result = guest.Result{Code: cmd.ProcessState.ExitCode(), Output: string(said)}
	return err
}

// ReadValue reads a string.
func (Guest) ReadValue(asked guest.Value, value *guest.Value) error {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, asked.Key, registry.QUERY_VALUE)
	if err == nil {
		defer key.Close()
		value.Text, _, err = key.GetStringValue(asked.Name)
	}
	value.Exists = err == nil
	if errors.Is(err, registry.ErrNotExist) {
		return nil
	}
	return err
}

// WriteValue writes a string, and makes its key if need be.
func (Guest) WriteValue(value guest.Value, _ *guest.None) error {
	key, _, err := registry.CreateKey(registry.LOCAL_MACHINE, value.Key, registry.SET_VALUE)
	if err != nil {
		return err
	}
	defer key.Close()
	return key.SetStringValue(value.Name, value.Text)
}

// Processes lists them all.
func (Guest) Processes(_ guest.None, found *[]guest.Process) error {
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0)
	if err != nil {
		return err
	}
	entry := windows.ProcessEntry32{Size: uint32(unsafe.Sizeof(windows.ProcessEntry32{}))}
	for err := windows.Process32First(snapshot, &entry); err == nil; err = windows.Process32Next(snapshot, &entry) {
		*found = append(*found, guest.Process{ID: int(entry.ProcessID), Parent: int(entry.ParentProcessID), Name: windows.UTF16ToString(entry.ExeFile[:])})
	}
	return windows.CloseHandle(snapshot)
}

// Kill returns once the process has ended.
func (Guest) Kill(id int, _ *guest.None) error {
	process, err := os.FindProcess(id)
	if err != nil {
		return err
	}
	if err := process.Kill(); err != nil {
		return err
	}
	_, err = process.Wait()
	return err
}

// Service says how one stands.
func (Guest) Service(name string, found *guest.Service) error {
	err := withService(name, func(service *mgr.Service) error {
		status, err := service.Query()
		*found = guest.Service{Exists: true, Running: status.State != svc.Stopped, Process: int(status.ProcessId)}
		return err
	})
	if errors.Is(err, windows.ERROR_SERVICE_DOES_NOT_EXIST) {
		return nil
	}
	return err
}

// StartService starts one.
func (Guest) StartService(name string, _ *guest.None) error {
	return withService(name, func(service *mgr.Service) error { return service.Start() })
}

// StopService asks one to stop, and does not wait for that.
func (Guest) StopService(name string, _ *guest.None) error {
	return withService(name, func(service *mgr.Service) error {
		_, err := service.Control(svc.Stop)
		return err
	})
}

func withService(name string, use func(*mgr.Service) error) error {
	manager, err := mgr.Connect()
	if err != nil {
		return err
	}
	service, err := manager.OpenService(name)
	if err == nil {
		err = errors.Join(use(service), service.Close())
	}
	return errors.Join(err, manager.Disconnect())
}

// ImportCertificate takes a PFX without a password.
func (Guest) ImportCertificate(pfx []byte, _ *guest.None) error { return certstore.Import(pfx) }

// RemoveCertificate takes a thumbprint.
func (Guest) RemoveCertificate(thumbprint string, _ *guest.None) error {
	return certstore.Remove(thumbprint)
}
