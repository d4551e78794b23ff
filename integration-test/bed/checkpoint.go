//go:build integration

package bed

import (
	"path/filepath"
	"slices"
)

// Record returns the path of a file in the checkpoint folder.
func (v VM) Record(name string) string { return v.Machine.Path(StateDir, "checkpoint", name) }

// Records lists the records that the machine has, by their names for Record.
func (v VM) Records() []string {
	return slices.DeleteFunc(FilesUnder(v.T, v.Record("")), func(name string) bool { return filepath.Ext(name) != ".json" })
}
