//go:build integration

package bed

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Component returns the folder of a real component. Without it the test is Unavailable.
func Component(t testing.TB, name string) string {
	t.Helper()
	dir := filepath.Join(Checkout(t), ".components", name)
	if Exists(dir + ".ready") {
		return dir
	}
	reason := "run integration-test/components.sh"
	if recorded, err := os.ReadFile(dir + ".skipped"); err == nil {
		reason = strings.TrimSpace(string(recorded))
	}
	Unavailable(t, "the component "+name+" is missing: "+reason)
	return ""
}

// Unavailable skips a test that this machine cannot run. In CI it fails it.
func Unavailable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}
