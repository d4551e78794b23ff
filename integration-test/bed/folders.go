//go:build integration

package bed

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
)

// StepFolder returns the path of a step's folder, or of something in it.
func (v VM) StepFolder(step string, names ...string) string {
	return v.Machine.Path(StateDir, "work", step, filepath.Join(names...))
}

// WantInFolder checks the names of all files there, but for the script's own.
func (v VM) WantInFolder(step string, want ...string) {
	v.T.Helper()
	got := slices.DeleteFunc(FilesUnder(v.T, v.StepFolder(step)), func(name string) bool { return strings.HasPrefix(name, ".") })
	if diff := cmp.Diff(want, got); diff != "" {
		v.T.Fatalf("in the folder of %s (-want +got):\n%s", step, diff)
	}
}

// StepLog returns the content of a file in the folder of the steps' logs.
func (v VM) StepLog(file string) string {
	text, _ := os.ReadFile(v.Machine.Path("var/lib/afterboot/logs", file)) // a missing one fails the caller's check
	return string(text)
}
