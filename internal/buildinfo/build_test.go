package buildinfo

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

func TestAProgramIsKnownByItsBuildAndNotByItsTime(t *testing.T) {
	path, pathErr := os.Executable()
	self, openErr := os.Open(path)
	info, statErr := self.Stat()
	content, readErr := os.ReadFile(path)
	other := filepath.Join(t.TempDir(), "other")
	if err := errors.Join(pathErr, openErr, statErr, readErr, os.WriteFile(other, content, 0o600)); err != nil {
		t.Fatal(err)
	}
	defer self.Close()
	if !Same(self, other) {
		t.Error("a later copy is taken for another build")
	}

	buildID := regexp.MustCompile(`([\w-]{20}/){3}[\w-]{20}`).FindIndex(content)
	content[buildID[1]-1]++
	if err := errors.Join(os.WriteFile(other, content, 0o600), os.Chtimes(other, time.Time{}, info.ModTime())); err != nil {
		t.Fatal(err)
	}
	if Same(self, other) {
		t.Error("another build of the same size and time is taken for this one")
	}
}
