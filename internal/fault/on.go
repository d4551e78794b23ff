//go:build faults

package fault

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
)

// unstable matches what differs from one run to the next: hashes and ids.
var unstable = regexp.MustCompile(`[0-9a-f]{32,}|[0-9a-f]{8}-[0-9a-f-]{27}`)

// At marks one point. On a machine that has the folder /faults it adds the point's name to the file
// trace there. If the file armed holds "N START", the Nth point from then on whose name has this start
// removes that file, adds "killed COMMAND PID [ARGUMENTS]" to the trace, and kills the process.
func At(when, verb, object string) {
	root := os.Getenv("AFTERBOOT_ROOT")
	dir := filepath.Join(cmp.Or(root, "/"), "faults")
	lock := flock.New(filepath.Join(dir, "lock"))
	if lock.Lock() != nil {
		return
	}
	defer lock.Close()

	name := strings.TrimSpace(when + " " + verb + " " + unstable.ReplaceAllString(filepath.ToSlash(strings.TrimPrefix(object, root)), "*"))
	trace, err := os.OpenFile(filepath.Join(dir, "trace"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	must(err)
	defer trace.Close()
	fmt.Fprintln(trace, name)
	if !isDue(filepath.Join(dir, "armed"), name) {
		return
	}
	fmt.Fprintln(trace, "killed", os.Args[1], os.Getpid(), os.Args[2:])
	self, err := os.FindProcess(os.Getpid())
	must(err)
	must(self.Kill())
	select {} // with the lock, so that no other goroutine passes a point
}

// isDue counts down at a point that matches.
func isDue(armed, name string) bool {
	order, err := os.ReadFile(armed)
	count, start, _ := strings.Cut(string(order), " ")
	if err != nil || !strings.HasPrefix(name, start) {
		return false
	}
	left, err := strconv.Atoi(count)
	must(err)
	if left > 1 {
		must(os.WriteFile(armed, fmt.Appendf(nil, "%d %s", left-1, start), 0o644))
		return false
	}
	must(os.Remove(armed))
	return true
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
