//go:build windows

package acl

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/windows"
)

// everyone has the groups that any user of the machine is in.
var everyone = []windows.WELL_KNOWN_SID_TYPE{
	windows.WinWorldSid, windows.WinAuthenticatedUserSid, windows.WinBuiltinUsersSid, windows.WinInteractiveSid,
}

// EveryoneMayRead reports whether a file's access list is known to let any user read it, as those below C:\ do by default.
func EveryoneMayRead(path string) bool {
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	return err == nil && letsEveryoneRead(descriptor)
}

func letsEveryoneRead(descriptor *windows.SECURITY_DESCRIPTOR) bool {
	list, _, err := descriptor.DACL()
	if err != nil || list == nil { // without a list, all is allowed
		return true
	}
	for i := range uint32(list.AceCount) {
		var entry *windows.ACCESS_ALLOWED_ACE
		if windows.GetAce(list, i, &entry) != nil || entry.Header.AceType != windows.ACCESS_ALLOWED_ACE_TYPE {
			continue
		}
		reads := entry.Mask&(windows.FILE_READ_DATA|windows.GENERIC_READ|windows.GENERIC_ALL) != 0
		if account := (*windows.SID)(unsafe.Pointer(&entry.SidStart)); reads && slices.ContainsFunc(everyone, account.IsWellKnown) {
			return true
		}
	}
	return false
}
