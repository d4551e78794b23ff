//go:build !windows

package reserve

import "syscall"

var (
	fullErrors     = []error{syscall.ENOSPC, syscall.EDQUOT}
	readOnlyErrors = []error{syscall.EROFS}
)

// WhatRunsOut follows the name of a full disk in a message.
const WhatRunsOut = " (it may be out of blocks or of inodes)"
