package native

import (
	"errors"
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
	private, err := acl.Attributes(acl.Private)
	if err != nil {
		return err
	}
	if err := os.RemoveAll(path); err != nil { // only a new file takes the access list
		return err
	}
	file, err := win.CreateFile(win.StringToUTF16Ptr(path), win.GENERIC_WRITE, 0, private, win.CREATE_NEW, 0, 0)
	if err != nil {
		return err
	}
	return errors.Join(win.CloseHandle(file), os.WriteFile(path, content, 0o600))
}

// FullDevice is a file to which every write fails as on a full disk. Only Wine has it.
const FullDevice = `Z:\dev\full`

// NotFound is in the system's words for a missing file.
var NotFound = win.ERROR_FILE_NOT_FOUND.Error()
