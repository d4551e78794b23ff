package failure

import (
	"io/fs"
	"strings"
	"testing"

	"golang.org/x/sys/windows"
)

func TestAFullOrReadOnlyDiskGetsItsAdvice(t *testing.T) {
	for cause, want := range map[error]string{
		windows.ERROR_DISK_FULL:        `Free space on the disk that holds D:\work`,
		windows.ERROR_HANDLE_DISK_FULL: `Free space on the disk that holds D:\work`,
		windows.ERROR_WRITE_PROTECT:    `Make the disk that holds D:\work writable`,
		windows.ERROR_ACCESS_DENIED:    "Check the machine's disk space and permissions",
	} {
		got := From(&fs.PathError{Op: "write", Path: `D:\work\a`, Err: cause}).Advice
		if !strings.HasPrefix(got, want) || strings.Contains(got, "inodes") {
			t.Errorf("%v: got %q", cause, got)
		}
	}
}
