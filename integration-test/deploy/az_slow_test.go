//go:build integration && slow

package deploy

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// The real CLI parses a command, and reads the files that it names, before it asks for a login.
func TestStressTheRealCLITakesEveryCallOfTheScripts(t *testing.T) {
	const parsed = "az login"
	az := filepath.Join(bed.Component(t, "az"), "bin", "az")
	env := []string{"AZURE_CONFIG_DIR=" + t.TempDir(), "AZURE_CORE_COLLECT_TELEMETRY=no", "AZURE_CORE_ERROR_RECOMMENDATION=off"}
	s, seen := newShell(t), map[string]bool{}
	for _, c := range scriptCases(t) {
		o, calls := s.run(c.env, c.script, c.args...)
		o.must(t)
		for _, call := range calls {
			line := strings.Join(call, " ")
			if seen[line] {
				continue
			}
			seen[line] = true
			for i, argument := range call {
				switch {
				case strings.HasSuffix(argument, ".json"):
					call[i] = filepath.Join(s.record, argument)
				case argument == "@-":
					call[i] = "@" + filepath.Join(s.record, "input.json")
				case i > 0 && call[i-1] == "--source": // the script has removed its own
					call[i] = s.record
				}
			}
			if o := run(t, env, az, call...); !strings.Contains(o.stderr, parsed) {
				t.Errorf("az %s: %s", line, o.stderr)
			}
			if i := slices.Index(call, "--protected-settings"); i >= 0 {
				call[i] = "--protected-setings"
				if o := run(t, env, az, call...); !strings.Contains(o.stderr, "unrecognized arguments") {
					t.Errorf("a misspelled flag passed: %s", o.stderr)
				}
			}
		}
	}
}

func TestStressTheRealCLITakesTheCallsThatSetUpABlobForTurns(t *testing.T) {
	az := filepath.Join(bed.Component(t, "az"), "bin", "az")
	block := regexp.MustCompile("(?s)```sh\n(az .*?)```").FindStringSubmatch(read(t, inCheckout(t, "docs/turns.md")))[1]
	dir := t.TempDir()
	env := []string{
		"AZURE_CONFIG_DIR=" + dir, "AZURE_CORE_COLLECT_TELEMETRY=no", "AZURE_CORE_ERROR_RECOMMENDATION=off",
		"PATH=" + filepath.Dir(az) + ":/usr/bin:/bin", "group=group", "principal=" + parameter(t, "principalId"),
	}
	o := run(t, env, "/bin/sh", write(t, dir, "calls.sh", block))
	if got, want := strings.Count(o.stderr, "az login"), strings.Count(block, "az "); got != want {
		t.Errorf("%d of %d calls got as far as asking for a login:\n%s", got, want, o.stderr)
	}
}
