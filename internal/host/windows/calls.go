//go:build windows

package windows

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"
)

// This file has the system calls that package windows lacks.

var (
	kernelLibrary = windows.NewLazySystemDLL("kernel32.dll")

	peekNamedPipe          = kernelLibrary.NewProc("PeekNamedPipe")
	getSystemFirmwareTable = kernelLibrary.NewProc("GetSystemFirmwareTable")
	ntResumeProcess        = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")
	regCreateKeyEx         = windows.NewLazySystemDLL("advapi32.dll").NewProc("RegCreateKeyExW")
	regFlushKey            = windows.NewLazySystemDLL("advapi32.dll").NewProc("RegFlushKey")
	getSystemMetrics       = windows.NewLazySystemDLL("user32.dll").NewProc("GetSystemMetrics")
)

// jobAccounting is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION.
type jobAccounting struct {
	_               [4]int64  // times
	_               [2]uint32 // page faults, and all processes
	activeProcesses uint32
	_               uint32 // ended processes
}

// resumeProcess needs no handle of the first thread, which package exec does not keep.
func resumeProcess(process windows.Handle) error {
	if status, _, _ := ntResumeProcess.Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

// waitingIn returns how many bytes can be read from a pipe without blocking.
func waitingIn(pipe windows.Handle) (count uint32) {
	_, _, _ = peekNamedPipe.Call(uintptr(pipe), 0, 0, 0, uintptr(unsafe.Pointer(&count)), 0) // a broken pipe has none
	return count
}

// rawSMBIOS returns the firmware's tables, after a header of Windows' own.
func rawSMBIOS() []byte {
	provider := uintptr(binary.BigEndian.Uint32([]byte("RSMB")))
	size, _, _ := getSystemFirmwareTable.Call(provider, 0, 0, 0)
	if size == 0 {
		return nil
	}
	tables := make([]byte, size)
	written, _, _ := getSystemFirmwareTable.Call(provider, 0, uintptr(unsafe.Pointer(&tables[0])), size)
	return tables[:min(written, size)]
}

// makeVolatileKey makes a key under HKEY_LOCAL_MACHINE that no boot outlasts, with a text as its class. One that exists keeps its own.
// With nil attributes it inherits its access list.
func makeVolatileKey(path, class string, attributes *windows.SecurityAttributes) error {
	if hasKey(path) { // Wine would replace the class
		return nil
	}
	const volatile = 1
	var key windows.Handle
	code, _, _ := regCreateKeyEx.Call(windows.HKEY_LOCAL_MACHINE, uintptr(unsafe.Pointer(windows.StringToUTF16Ptr(path))), 0,
		uintptr(unsafe.Pointer(windows.StringToUTF16Ptr(class))), volatile, windows.KEY_READ, uintptr(unsafe.Pointer(attributes)), uintptr(unsafe.Pointer(&key)), 0)
	if code != 0 {
		return windows.Errno(code)
	}
	return windows.RegCloseKey(key)
}

// flushHive puts the part of the registry that holds a key on the disk.
func flushHive(key registry.Key) error {
	if code, _, _ := regFlushKey.Call(uintptr(key)); code != 0 {
		return windows.Errno(code)
	}
	return nil
}

// sessionIsEnding reports whether Windows has begun to end the programs of this process's session.
func sessionIsEnding() bool {
	const shuttingDown = 0x2000
	answer, _, _ := getSystemMetrics.Call(shuttingDown)
	return answer != 0
}
