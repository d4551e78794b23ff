package output

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// What is kept of the logs of steps that have left the settings.
const (
	maxOtherSteps = 100
	maxOtherBytes = 64 << 20
)

// FreeOthers deletes the logs of all steps but these, beyond the latest few. What cannot be deleted stays.
func FreeOthers(stateDir string, steps []string) {
	type logs struct {
		step    string
		size    int64
		written time.Time
	}
	listed := map[string]bool{}
	for _, step := range steps {
		listed[step] = true
	}
	others := map[string]logs{}
	entries, _ := os.ReadDir(Dir(stateDir))
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), ".1")
		extension := filepath.Ext(name)
		step := strings.TrimSuffix(name, extension)
		if listed[step] || (extension != ".log" && extension != ".err") {
			continue
		}
		if info, err := entry.Info(); err == nil {
			written := slices.MaxFunc([]time.Time{others[step].written, info.ModTime()}, time.Time.Compare)
			others[step] = logs{step, others[step].size + info.Size(), written}
		}
	}

	latestFirst := slices.SortedFunc(maps.Values(others), func(a, b logs) int {
		return cmp.Or(b.written.Compare(a.written), cmp.Compare(a.step, b.step))
	})
	var total int64
	for i, other := range latestFirst {
		total += other.size
		if i >= maxOtherSteps || total > maxOtherBytes {
			_ = Stdout(stateDir, other.step).Clear()
			_ = Stderr(stateDir, other.step).Clear()
		}
	}
}
