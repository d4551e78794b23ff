//go:build windows

package windows

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/host"
)

// process is an entry of the system's table of processes.
type process struct {
	// The number of a parent that has ended stays here, and may have gone to another process since: see isChildOf.
	pid, parent int
	born        time.Time
	// image is the path of its program, or "" if it has none.
	image string
}

// inspect describes a process. One that has ended is not alive, although it stays in the table while anyone has a handle to it.
func inspect(pid int) (p process, alive bool) {
	handle, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(pid))
	if err != nil {
		return process{}, false
	}
	defer windows.CloseHandle(handle) //nolint:errcheck // it was only read

	var basics windows.PROCESS_BASIC_INFORMATION
	var created, unused windows.Filetime
	if windows.NtQueryInformationProcess(handle, windows.ProcessBasicInformation, unsafe.Pointer(&basics), uint32(unsafe.Sizeof(basics)), nil) != nil ||
		windows.GetProcessTimes(handle, &created, &unused, &unused, &unused) != nil {
		return process{}, false
	}
	p = process{pid: pid, parent: int(basics.InheritedFromUniqueProcessId), born: time.Unix(0, created.Nanoseconds()), image: imageOf(handle)}
	return p, basics.ExitStatus == windows.STATUS_PENDING
}

func imageOf(handle windows.Handle) string {
	path := make([]uint16, windows.MAX_LONG_PATH)
	length := uint32(len(path))
	if windows.QueryFullProcessImageName(handle, 0, &path[0], &length) != nil {
		return ""
	}
	return windows.UTF16ToString(path[:length])
}

// processes returns those that are alive, and that this one may look at.
func processes() (living []process) {
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0)
	if err != nil {
		return nil
	}
	defer windows.CloseHandle(snapshot) //nolint:errcheck // it was only read

	entry := windows.ProcessEntry32{Size: uint32(unsafe.Sizeof(windows.ProcessEntry32{}))}
	for err := windows.Process32First(snapshot, &entry); err == nil; err = windows.Process32Next(snapshot, &entry) {
		if p, alive := inspect(int(entry.ProcessID)); alive {
			living = append(living, p)
		}
	}
	return living
}

// ancestors starts with this process, and ends before the first parent that has gone.
func ancestors() []process {
	self, _ := inspect(os.Getpid())
	line := []process{self}
	for {
		child := line[len(line)-1]
		parent, alive := inspect(child.parent)
		// Processes that were born within one tick of the clock could name each other.
		if !alive || !child.isChildOf(parent) || slices.Contains(line, parent) {
			return line
		}
		line = append(line, parent)
	}
}

// isChildOf is not misled by a process that has got the parent's number, since that is the younger of the two.
func (p process) isChildOf(parent process) bool {
	return p.parent == parent.pid && !parent.born.After(p.born)
}

func (p process) runs(program string) bool { return strings.EqualFold(filepath.Base(p.image), program) }

func (p process) age() time.Duration { return max(time.Since(p.born), 0) }

func (p process) id() host.ProcessID {
	return host.ProcessID{PID: p.pid, Born: strconv.FormatInt(p.born.UnixNano(), 10)}
}

func (*machine) Alive(id host.ProcessID) bool {
	p, alive := inspect(id.PID)
	return alive && p.id() == id
}
