//go:build linux

package linux

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
)

// termGrace is how long processes have between SIGTERM and SIGKILL.
const termGrace = 10 * time.Second

// family identifies the processes of the command that is running, for a runner that follows a crash.
type family struct {
	Tag    string `json:"tag"`
	Leader int    `json:"leader"`
	Born   string `json:"born"` // the leader's start time, as process ids are reused
	// Mount is where its script is mounted, if that is so.
	Mount string `json:"mount,omitempty"`
}

func (m *machine) familyFile() string { return filepath.Join(m.RunDir(), "command.json") }

// remember notes the family of the command that is running, or with a zero one that there is none.
func (m *machine) remember(f family) error {
	if err := durable.MkdirUnsynced(m.RunDir(), 0o711); err != nil {
		return err
	}
	return durable.WriteNote(m.familyFile(), f)
}

// forget leaves the note of a later command, which has started beside an overdue one.
func (m *machine) forget(f family) {
	if durable.ReadJSON[family](m.familyFile()).Tag == f.Tag {
		_ = m.remember(family{}) // a family that has ended is ended at no cost
	}
}

func (m *machine) CalledByStep() bool {
	tag := m.env.Get(tagVariable)
	return tag != "" && tag == durable.ReadJSON[family](m.familyFile()).Tag
}

func (m *machine) EndLeftovers() {
	f := durable.ReadJSON[family](m.familyFile())
	if f.Tag != "" {
		if leader, _ := inspect(f.Leader); f.Born != "" && leader.born == f.Born {
			f.end(f.Leader)
		} else {
			f.end()
		}
	}
	if f.Mount != "" {
		unmount(f.Mount)
	}
	_ = os.Remove(m.familyFile())
}

// lives reports whether any process of the family is left.
func (f family) lives() bool {
	if f.Leader == 0 {
		return false
	}
	members, _ := f.members([]int{f.Leader})
	return len(members) > 0
}

// end stops every process that carries the tag or shares a session with one that does, or is in one of sessions.
func (f family) end(sessions ...int) {
	start := time.Now()
	for round := 0; time.Since(start) < 2*termGrace; round++ {
		var members []int
		if members, sessions = f.members(sessions); len(members) == 0 {
			return
		}
		for _, pid := range members {
			if round == 0 {
				_ = syscall.Kill(pid, syscall.SIGTERM)
			} else if time.Since(start) > termGrace {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// members returns the family's living processes, and sessions extended by those that they are in.
func (f family) members(sessions []int) (pids, allSessions []int) {
	self, _ := inspect(os.Getpid())
	tag := []byte(tagVariable + "=" + f.Tag + "\x00")
	var others []process
	for _, p := range processes() {
		if p.session == self.session {
			continue
		}
		others = append(others, p)
		if bytes.Contains(p.environ(), tag) && !slices.Contains(sessions, p.session) {
			sessions = append(sessions, p.session)
		}
	}
	// Oldest first, so that a shell cannot go on to its next line when its child is ended.
	slices.SortFunc(others, func(a, b process) int { return a.pid - b.pid })
	for _, p := range others {
		if slices.Contains(sessions, p.session) {
			pids = append(pids, p.pid)
		}
	}
	return pids, sessions
}

type process struct {
	pid, parent, session int
	name, born           string
}

// inspect reads /proc/PID/stat. A zombie is described, but is not alive.
func inspect(pid int) (p process, alive bool) {
	data, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return process{}, false
	}
	// The fields are counted from the end of the name, which may itself hold spaces and brackets.
	const state, parent, session, startTime = 0, 1, 3, 19
	nameEnd := bytes.LastIndexByte(data, ')')
	fields := strings.Fields(string(data[nameEnd+1:]))
	if len(fields) <= startTime {
		return process{}, false
	}
	p = process{pid: pid, name: string(data[bytes.IndexByte(data, '(')+1 : nameEnd]), born: fields[startTime]}
	p.parent, _ = strconv.Atoi(fields[parent])
	p.session, _ = strconv.Atoi(fields[session])
	return p, fields[state] != "Z"
}

// processes returns those that are alive.
func processes() (living []process) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if p, alive := inspect(pid); alive {
			living = append(living, p)
		}
	}
	return living
}

// environ returns the process's variables, each ended by a zero byte. Another user's may not be read.
func (p process) environ() []byte {
	environ, _ := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/environ")
	return environ
}

// clockTick is the unit of the times in /proc, on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

func (p process) age() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // which every kernel has; a container may replace /proc/uptime
	ticks, _ := strconv.ParseInt(p.born, 10, 64)
	return time.Duration(now.Nano()) - time.Duration(ticks)*clockTick
}

func (*machine) Terminate(pid int) error {
	p, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	return p.Signal(syscall.SIGTERM)
}

// detach starts a process that outlives this one.
func detach(cmd *exec.Cmd) error {
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	go cmd.Wait() //nolint:errcheck // only to reap it
	return nil
}

func (p process) id() host.ProcessID { return host.ProcessID{PID: p.pid, Born: p.born} }
