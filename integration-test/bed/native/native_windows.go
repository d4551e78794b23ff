package native

import (
	"os"

	win "golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/acl"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/windows"
)

// Machine returns this system's, as seen by a process with these variables.
func Machine(env host.Env) host.Machine { return windows.New(env) }

// WritePrivate writes a file that other users may not read.
func WritePrivate(path string, content []byte) error {
	if err := os.WriteFile(path, content, 0o600); err != nil {
		return err
	}
	descriptor, err := win.SecurityDescriptorFromString(acl.Private)
	if err != nil {
		return err
	}
	list, _, err := descriptor.DACL()
	if err != nil {
		return err
	}
	return win.SetNamedSecurityInfo(path, win.SE_FILE_OBJECT, win.DACL_SECURITY_INFORMATION|win.PROTECTED_DACL_SECURITY_INFORMATION, nil, nil, list, nil)
}

// FullDevice is a file to which every write fails as on a full disk. Only Wine has it.
const FullDevice = `Z:\dev\full`

// NotFound is in the system's words for a missing file.
var NotFound = win.ERROR_FILE_NOT_FOUND.Error()
