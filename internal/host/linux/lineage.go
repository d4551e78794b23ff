//go:build linux

package linux

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lazy"
)

var parentLine = lazy.Compile(`(?m)^PPid:\s*(\d+)$`)

// lineage returns this process and then its ancestors, with as much as may be read of each.
func lineage() ([]ancestor, error) {
	var all []ancestor
	for pid := os.Getpid(); pid > 0; {
		p, alive := inspect(pid)
		dir := "/proc/" + strconv.Itoa(pid) + "/"
		read := func(name string) string {
			data, _ := os.ReadFile(dir + name)
			return string(data)
		}
		parent := parentLine().FindStringSubmatch(read("status"))
		if !alive || parent == nil {
			break
		}
		a := ancestor{
			ProcessID: host.ProcessID{PID: pid, Born: p.born},
			age:       p.age(),
			name:      strings.TrimSpace(read("comm")),
			env:       strings.Split(read("environ"), "\x00"),
		}
		a.program, _ = os.Readlink(dir + "exe")
		a.workDir, _ = os.Readlink(dir + "cwd")
		all = append(all, a)
		pid, _ = strconv.Atoi(parent[1])
	}
	if len(all) == 0 {
		return nil, errors.New("cannot find this process in /proc")
	}
	return all, nil
}

// Alive reports whether a process of this boot still runs.
func (m *machine) Alive(id host.ProcessID) bool {
	p, alive := inspect(id.PID)
	return alive && p.born == id.Born
}
