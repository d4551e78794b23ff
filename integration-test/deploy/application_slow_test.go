//go:build integration && slow

package deploy

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestStressTheRealCLITakesEveryCallOfTheApplicationsScripts(t *testing.T) {
	az := filepath.Join(bed.Component(t, "az"), "bin", "az")
	env := []string{"AZURE_CONFIG_DIR=" + t.TempDir(), "AZURE_CORE_COLLECT_TELEMETRY=no", "AZURE_CORE_ERROR_RECOMMENDATION=off"}
	s := newApplicationShell(t)
	for _, c := range applicationCases(t) {
		o, calls := s.run(c.env, c.script, c.args...)
		o.must(t)
		for _, call := range calls {
			for i := 1; i < len(call); i++ {
				switch call[i-1] {
				case "--source": // the script has removed its own
					call[i] = s.record
				case "--template-file": // for a Bicep file, the CLI would download Bicep
					call[i] = write(t, s.record, "template.json", bicep(t, "build", "--no-restore", "--stdout", call[i]).must(t))
				}
			}
			if o := run(t, env, az, call...); !strings.Contains(o.stderr, "az login") {
				t.Errorf("az %s: %s", strings.Join(call, " "), o.stderr)
			}
		}
	}
}
