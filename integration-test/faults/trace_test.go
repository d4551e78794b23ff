//go:build integration

package faults

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// The lines of a trace that are not fault points.
const (
	killedLine       = "killed " // and the command, and its process's id
	runnerKilledLine = killedLine + "run "
	bootLine         = "boot"
)

func isKill(line string) bool { return strings.HasPrefix(line, killedLine) }

func endsRunner(line string) bool {
	return line == bootLine || strings.HasPrefix(line, runnerKilledLine)
}

// faultPoints is the test's side of internal/fault on one machine.
type faultPoints struct {
	tb   testing.TB
	root string
}

func newFaultPoints(tb testing.TB, root string) faultPoints {
	f := faultPoints{tb, root}
	bed.Must(tb, os.Mkdir(f.file(""), 0o755))
	return f
}

func (f faultPoints) file(name string) string { return filepath.Join(f.root, "faults", name) }

// arm has the nth point from now whose name has this start kill its process.
func (f faultPoints) arm(nth int, start string) {
	path := f.file("armed")
	bed.Must(f.tb, os.WriteFile(path+".new", fmt.Appendf(nil, "%d %s", nth, start), 0o644))
	bed.Must(f.tb, os.Rename(path+".new", path))
}

func (f faultPoints) disarm() {
	lock := flock.New(f.file("lock"))
	defer lock.Close()
	bed.Must(f.tb, errors.Join(lock.Lock(), os.RemoveAll(f.file("armed"))))
}

func (f faultPoints) trace() []string {
	text, _ := os.ReadFile(f.file("trace")) // there is none before the first point
	lines := strings.Split(string(text), "\n")
	return lines[:len(lines)-1]
}

func (f faultPoints) note(line string) {
	trace, err := os.OpenFile(f.file("trace"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	bed.Must(f.tb, err)
	defer trace.Close()
	fmt.Fprintln(trace, line)
}

// point is the nth passing of a fault point, counted from where a story's faults begin.
type point struct {
	name string
	nth  int
}

func (p point) String() string { return fmt.Sprint(strings.ReplaceAll(p.name, "/", ":"), " ", p.nth) }

// pointsIn lists where a kill could have come in a trace. With bothSides false, of the points after
// one effect and before the next it keeps the first.
func pointsIn(trace []string, bothSides bool) (points []point) {
	for i, name := range trace {
		if name == bootLine || !bothSides && i > 0 && strings.HasPrefix(name, "before ") && strings.HasPrefix(trace[i-1], "after ") {
			continue
		}
		matching := slices.DeleteFunc(slices.Clone(trace[:i+1]), func(earlier string) bool { return !strings.HasPrefix(earlier, name) })
		points = append(points, point{name, len(matching)})
	}
	return points
}

// commandLine starts the trace's line for a step's script or probe. Its groups are the list, unless that is the default one, and the step.
var commandLine = regexp.MustCompile(`^before run (?:/var/lib/afterboot|C:/ProgramData/Afterboot/state)/(?:lists/([^/]+)/)?work/(.+)`)

// cutOff counts, by step, the runs in a trace that a kill or a boot ended before their outcome was on disk.
// A step of a named list is LIST/STEP. Once any list has started another command, that outcome must be on disk.
func cutOff(trace []string) map[string]int {
	counts := map[string]int{}
	var running, record string
	for _, line := range trace {
		switch started := commandLine.FindStringSubmatch(line); {
		case started != nil:
			running = path.Join(started[1], started[2])
			record = bed.RecordOfList(started[1], bed.StepRecord(started[2]))
		case bed.FollowsWriteOf(record, line):
			running = ""
		case running != "" && endsRunner(line):
			counts[running]++
			running = ""
		}
	}
	return counts
}

// ranOneAtATime checks that no command started while another was running.
func ranOneAtATime(trace []string) error {
	var running string
	for _, line := range trace {
		switch {
		case commandLine.MatchString(line) && running != "":
			return fmt.Errorf("%q came while the command of %q was running", line, running)
		case commandLine.MatchString(line):
			running = line
		case strings.HasPrefix(line, "after run "), endsRunner(line):
			running = ""
		}
	}
	return nil
}

// ranAsPromised checks that each step ran as often as it would have without a kill, and in order. Only one
// that was cut off may have run again, once for each time: a power cut can meet the runner that followed a kill.
func ranAsPromised(got, want []string, cut map[string]int) error {
	due, repeats, kept := want, map[string]int{}, true
	for _, name := range got {
		if len(due) > 0 && due[0] == name {
			due = due[1:]
		} else if repeats[name]++; repeats[name] > cut[name] {
			kept = false
		}
	}
	if !kept || len(due) > 0 {
		return fmt.Errorf("the steps marked %q, want %q; cut off: %v", got, want, cut)
	}
	return nil
}
