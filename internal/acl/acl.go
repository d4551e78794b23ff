//go:build windows

// Package acl keeps files and folders on Windows to SYSTEM and administrators. A mode such as 0600 protects nothing there.
package acl

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Private is a security descriptor, in SDDL. It inherits nothing, gives all rights
// to SYSTEM and administrators and none to others, and passes that on to what a folder holds.
const Private = "D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)"

// Attributes returns what gives a new file, folder or key this security descriptor from its first moment.
func Attributes(sddl string) (*windows.SecurityAttributes, error) {
	descriptor, err := windows.SecurityDescriptorFromString(sddl)
	if err != nil {
		return nil, err
	}
	attributes := &windows.SecurityAttributes{SecurityDescriptor: descriptor}
	attributes.Length = uint32(unsafe.Sizeof(*attributes))
	return attributes, nil
}

// MkdirPrivate makes a folder that is Private. One that exists is left as it is, and the error is fs.ErrExist.
func MkdirPrivate(dir string) error {
	attributes, attributesErr := Attributes(Private)
	name, nameErr := windows.UTF16PtrFromString(dir)
	err := errors.Join(attributesErr, nameErr)
	if err == nil {
		err = windows.CreateDirectory(name, attributes)
	}
	if err != nil {
		return &fs.PathError{Op: "mkdir", Path: dir, Err: err}
	}
	return nil
}

// MakePrivate gives a file or folder the access list Private, unless it has that already. All below it follows.
func MakePrivate(path string) error {
	private, err := windows.SecurityDescriptorFromString(Private)
	if err != nil {
		return err
	}
	present, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err == nil && strings.Replace(present.String(), "D:PAI", "D:P", 1) == Private { // Windows adds AI, for "passes entries on"
		return nil
	}
	list, _, err := private.DACL()
	if err == nil {
		const what = windows.DACL_SECURITY_INFORMATION | windows.PROTECTED_DACL_SECURITY_INFORMATION
		err = windows.SetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, what, nil, nil, list, nil)
	}
	if err != nil {
		return &fs.PathError{Op: "set the access list of", Path: path, Err: err}
	}
	return nil
}

// ErrForeignOwner means that a file belongs to an account which could change it, and is no administrator's.
var ErrForeignOwner = errors.New("it belongs to neither SYSTEM nor the administrators")

// CheckOwner fails with ErrForeignOwner unless a file or folder belongs to SYSTEM, the administrators or this process's account.
func CheckOwner(path string) error {
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	if err != nil {
		return &fs.PathError{Op: "read the owner of", Path: path, Err: err}
	}
	owner, _, err := descriptor.Owner()
	if err != nil {
		return &fs.PathError{Op: "read the owner of", Path: path, Err: err}
	}
	if !isTrusted(owner) {
		return fmt.Errorf("%w, but to %s", ErrForeignOwner, owner)
	}
	return nil
}

// trustedInstaller owns Windows' own files and folders.
const trustedInstaller = "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"

func isTrusted(account *windows.SID) bool {
	if account.String() == trustedInstaller {
		return true
	}
	if account.IsWellKnown(windows.WinLocalSystemSid) || account.IsWellKnown(windows.WinBuiltinAdministratorsSid) {
		return true
	}
	self, err := windows.GetCurrentProcessToken().GetTokenUser()
	return err == nil && account.Equals(self.User.Sid)
}
