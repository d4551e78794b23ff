//go:build windows

package acl

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// Rights is an access mask.
type Rights = windows.ACCESS_MASK

// Sets of rights, of which any one is enough.
const (
	// Control lets an account give itself all other rights.
	Control Rights = windows.WRITE_DAC | windows.WRITE_OWNER | windows.GENERIC_ALL
	// Read shows what a file holds.
	Read = Control | windows.FILE_READ_DATA | windows.GENERIC_READ
	// Write changes what a file or folder holds, or where a link leads.
	Write = Control | windows.FILE_WRITE_DATA | windows.FILE_APPEND_DATA | windows.FILE_WRITE_ATTRIBUTES | windows.GENERIC_WRITE
	// Move renames or deletes a file or folder.
	Move = Control | windows.DELETE
	// MoveContent renames or deletes anything in a folder, whatever that allows by itself.
	MoveContent = Control | deleteChild

	deleteChild = 0x40
	all         = ^Rights(0)
)

// OfOthers returns the rights that a security descriptor gives to any account but SYSTEM, the administrators,
// Windows' own installer and this process's. Such an owner has them all. In doubt it says more: it ignores denials.
func OfOthers(descriptor *windows.SECURITY_DESCRIPTOR) Rights {
	list, _, err := descriptor.DACL()
	if err != nil || list == nil || HasForeignOwner(descriptor) {
		return all
	}
	var rights Rights
	for i := range uint32(list.AceCount) {
		var entry *windows.ACCESS_ALLOWED_ACE
		if windows.GetAce(list, i, &entry) != nil {
			return all
		}
		switch {
		case entry.Header.AceType == windows.ACCESS_DENIED_ACE_TYPE, entry.Header.AceFlags&windows.INHERIT_ONLY_ACE != 0:
		case entry.Header.AceType != windows.ACCESS_ALLOWED_ACE_TYPE, !isTrusted((*windows.SID)(unsafe.Pointer(&entry.SidStart))):
			rights |= entry.Mask
		}
	}
	return rights
}

// HasForeignOwner reports whether the owner in a security descriptor is one of those others, or unknown.
func HasForeignOwner(descriptor *windows.SECURITY_DESCRIPTOR) bool {
	owner, _, err := descriptor.Owner()
	return err != nil || owner == nil || !isTrusted(owner)
}
