//go:build integration

package faults

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// A kill leaves the page cache, so only a power cut shows a missing sync. This reads the order of the system calls instead.
func TestNoStepStartsBeforeTheCheckpointIsOnDiskAndNoneIsRecordedBeforeItsWork(t *testing.T) {
	t.Parallel()
	v := bed.NewSimulated(t)
	calls := traceCalls(v, `steps: [{name: a, run: mark}, {name: b, run: mark}]`)
	v.WantMarks("a", "b")

	checkpoint := v.Machine.Path(bed.CheckpointDir)
	synced, unsyncedNames := map[string]bool{}, map[string]string{}
	wantAllOnDisk := func(when string) {
		for dir, name := range unsyncedNames {
			t.Errorf("%s, %s had not been synced since it got %s", when, dir, filepath.Base(name))
		}
	}
	var unflushed bool
	var steps, records int
	for _, c := range calls {
		switch last := c.paths[len(c.paths)-1]; {
		case c.name == "fsync":
			synced[last] = true
			delete(unsyncedNames, last)
		case c.name == "syncfs":
			unflushed = false
		case c.name == "execve" && filepath.Base(c.paths[0]) == "mark":
			wantAllOnDisk("when a step ran")
			unflushed, steps = true, steps+1
		case c.name == "execve" || !strings.HasPrefix(last, checkpoint):
		case filepath.Base(last) == bed.ReportRecord: // written while steps run, and nothing rests on it
		case c.name == "mkdirat":
			unsyncedNames[filepath.Dir(last)] = last
		default:
			if unsyncedNames[filepath.Dir(last)] = last; !synced[c.paths[0]] {
				t.Errorf("%s took its name before its content was synced", last)
			}
			if filepath.Dir(last) == v.Record(bed.StepRecordsDir) {
				if records++; unflushed {
					t.Errorf("%s was written before the step's work was flushed", last)
				}
			}
		}
	}
	if wantAllOnDisk("at the end"); steps != 2 || records != 4 {
		t.Errorf("the trace has %d steps and %d of their records, want an intent and an outcome for each of 2", steps, records)
	}
}

// systemCall is one that succeeded, with the absolute paths among its arguments.
type systemCall struct {
	name  string
	paths []string
}

// traceCalls applies settings under strace, which returns once the runner has gone too.
func traceCalls(v bed.Simulated, settings string) (calls []systemCall) {
	t, file, trace := v.T, v.ProbeFile("settings.yaml"), v.ProbeFile("trace")
	bed.Must(t, os.WriteFile(file, []byte(settings), 0o644))
	said, err := v.Machine.Command(t.Context(), filepath.Join(bed.Component(t, "strace"), "bin", "strace"),
		"--follow-forks", "--successful-only", "--decode-fds=path", "--output", trace,
		"--trace=fsync,syncfs,execve,mkdirat,/^rename", bed.Binary(t), "apply", file).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	text, err := os.ReadFile(trace)
	bed.Must(t, err)
	call, path := regexp.MustCompile(`(?m)^\d+ +(\w+)\((.*)`), regexp.MustCompile(`(?:\d<|")(/[^">]*)`)
	for _, line := range call.FindAllStringSubmatch(string(text), -1) {
		c := systemCall{name: line[1]}
		for _, match := range path.FindAllStringSubmatch(line[2], -1) {
			c.paths = append(c.paths, match[1])
		}
		if len(c.paths) > 0 {
			calls = append(calls, c)
		}
	}
	return calls
}
