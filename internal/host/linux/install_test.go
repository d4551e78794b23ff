//go:build linux

package linux

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAProgramIsKnownByItsBuildAndNotByItsTime(t *testing.T) {
	self, err := os.Open("/proc/self/exe")
	must(t, err)
	defer self.Close()
	info, err := self.Stat()
	must(t, err)
	content, err := os.ReadFile("/proc/self/exe")
	must(t, err)
	other := filepath.Join(t.TempDir(), "other")

	must(t, os.WriteFile(other, content, 0o600))
	if !isSameBuild(self, other) {
		t.Error("a later copy is taken for another build")
	}

	const noteName = "Go\x00\x00" // which the build's id follows
	content[bytes.Index(content, []byte(noteName))+len(noteName)]++
	must(t, os.WriteFile(other, content, 0o600))
	must(t, os.Chtimes(other, time.Time{}, info.ModTime()))
	if isSameBuild(self, other) {
		t.Error("another build of the same size and time is taken for this one")
	}
}
