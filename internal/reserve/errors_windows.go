package reserve

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// Go's own numbers are among them, as a library may give those on any system.
var (
	fullErrors = []error{
		windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED, syscall.ENOSPC, syscall.EDQUOT,
	}
	readOnlyErrors = []error{windows.ERROR_WRITE_PROTECT, syscall.EROFS}
)

// WhatRunsOut follows the name of a full disk in a message.
const WhatRunsOut = ""
