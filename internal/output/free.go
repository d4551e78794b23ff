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
	listed := map[string]bool{}
	for _, step := range steps {
		listed[step] = true
	}
	size := map[string]int64{}
	written := map[string]time.Time{}
	entries, _ := os.ReadDir(Dir(stateDir))
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), ".1")
		extension := filepath.Ext(name)
		step := strings.TrimSuffix(name, extension)
		if listed[step] || (extension != ".log" && extension != ".err") {
			continue
		}
		if info, err := entry.Info(); err == nil {
			size[step] += info.Size()
			written[step] = slices.MaxFunc([]time.Time{written[step], info.ModTime()}, time.Time.Compare)
		}
	}

	latestFirst := slices.SortedFunc(maps.Keys(size), func(a, b string) int {
		return cmp.Or(written[b].Compare(written[a]), cmp.Compare(a, b))
	})
	var total int64
	for i, step := range latestFirst {
		total += size[step]
		if i >= maxOtherSteps || total > maxOtherBytes {
			_ = Stdout(stateDir, step).Clear()
			_ = Stderr(stateDir, step).Clear()
		}
	}
}
