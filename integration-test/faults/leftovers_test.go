//go:build integration

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/containers"
)

func TestTemporaryFilesThatCrashesHaveLeftAreRemoved(t *testing.T) {
	t.Parallel()
	registry := containers.StartRegistry(t, t.TempDir())
	v := containers.NewVM(t, containers.Registries{Registry: registry, Tokens: registry.ForACR(t)}, nil)
	v.PushLayers("1", containers.Layer(t, "tool=1"))
	settings := v.Settings(`
  - {name: tools, pull: [{image: "PLAIN:1", extract: {/tool: /opt/tool}}]}
  - {name: job, run: touch .tmp-its-own}`)
	bed.WantSuccess(t, v.Deploy(settings))

	folders := []string{filepath.Join(v.Agent.Handler.Dir, "status"), v.InCheckpoint(""), v.InCheckpoint(bed.CopiesDir)}
	for _, name := range []string{"", "bin", "cache", "images", "images/tools"} {
		folders = append(folders, v.Machine.Path(bed.StateDir, name))
	}
	const leftover = ".tmp-record123"
	for _, folder := range folders {
		bed.Must(t, os.MkdirAll(folder, 0o700))
		bed.Must(t, os.WriteFile(filepath.Join(folder, leftover), []byte("half"), 0o600))
	}
	bed.WantSuccess(t, v.Deploy(settings))
	for _, folder := range folders {
		if bed.Exists(filepath.Join(folder, leftover)) {
			t.Errorf("%s still has it", folder)
		}
	}
	if !bed.Exists(v.StepFolder("job", ".tmp-its-own")) {
		t.Error("a file that a script wrote is gone")
	}
}

func TestLogsOfStepsThatHaveLeftAreKeptUpToABound(t *testing.T) {
	t.Parallel()
	const keptSteps, keptBytes = 100, 64 * bed.Mebibyte
	for name, c := range map[string]struct{ steps, size, kept int }{
		"many":  {keptSteps + 5, 10, keptSteps - 1},
		"large": {6, keptBytes / 4, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			const stays = "steps:\n- {name: stays, run: echo mine}\n"
			bed.WantSuccess(t, v.Deploy(bed.Settings{Public: stays + "- {name: latest, run: echo gone}"}))
			logOf := func(step string) string { return v.Machine.Path(bed.StateDir, "logs", step+".log") }
			age := func(step string, hours int) {
				bed.Must(t, os.Chtimes(logOf(step), time.Time{}, time.Now().Add(-time.Duration(hours)*time.Hour)))
			}
			for i := range c.steps {
				step := fmt.Sprint("earlier", i)
				bed.Must(t, os.WriteFile(logOf(step), nil, 0o600))
				bed.Must(t, os.Truncate(logOf(step), int64(c.size)))
				age(step, i+1)
			}
			age("stays", 1000)

			bed.WantSuccess(t, v.Deploy(bed.Settings{Public: stays}))
			for i := range c.steps {
				if kept := bed.Exists(logOf(fmt.Sprint("earlier", i))); kept != (i < c.kept) {
					t.Errorf("the log that is %d hours old is kept: %t", i+1, kept)
				}
			}
			if v.StepLog("stays.log") != "mine\n" || v.StepLog("latest.log") != "gone\n" {
				t.Error("the log of a listed step, or of the last one to leave, is lost")
			}
		})
	}
}
