//go:build integration

package bed

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Canaries are values that must not get out. Each is new, so parallel tests cannot trip each other.
type Canaries struct {
	Secret    string
	Signature string // with the characters that a URL escapes, as a real one has
}

// NewCanaries makes up a secret and a signature.
func NewCanaries() Canaries {
	return Canaries{Secret: "canary-" + rand.Text(), Signature: rand.Text() + "+/="}
}

// SASQuery returns a SAS with the signature, to add to a URL.
func (c Canaries) SASQuery() string {
	return "?sv=2022-11-02&sr=b&sp=r&sig=" + url.QueryEscape(c.Signature)
}

// In reports whether data holds a canary.
func (c Canaries) In(data []byte) bool {
	// Without its tail the signature is found however it was escaped.
	return bytes.Contains(data, []byte(c.Secret)) || bytes.Contains(data, []byte(strings.TrimSuffix(c.Signature, "+/=")))
}

// InFiles lists the files below root that hold a canary, but for the agent's own copies of the settings.
func (c Canaries) InFiles(t *testing.T, root string) []string {
	t.Helper()
	var found []string
	for _, path := range FilesUnder(t, root) {
		info, err := os.Lstat(filepath.Join(root, path))
		if err != nil || !info.Mode().IsRegular() || isAgentsCopyOfSettings(path) {
			continue
		}
		data, err := os.ReadFile(filepath.Join(root, path))
		if !errors.Is(err, fs.ErrNotExist) {
			Must(t, err)
		}
		if c.In(data) {
			found = append(found, path)
		}
	}
	return found
}

func isAgentsCopyOfSettings(path string) bool {
	if rest, ok := strings.CutPrefix(path, "var/lib/waagent/"); ok {
		return strings.HasSuffix(rest, ".settings") || strings.Contains(rest, "ExtensionsConfig")
	}
	return false
}

// InArguments lists the command lines, of all processes, that hold a canary.
func (c Canaries) InArguments() []string {
	var found []string
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is valid
	for _, path := range paths {
		if line, err := os.ReadFile(path); err == nil && c.In(line) {
			found = append(found, string(line))
		}
	}
	return found
}

// WatchArguments samples every process's arguments until the test ends.
func (c Canaries) WatchArguments(t *testing.T) {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for t.Context().Err() == nil {
			if found := c.InArguments(); len(found) > 0 {
				t.Errorf("a canary is in the arguments %q", found)
				return
			}
			time.Sleep(5 * time.Millisecond)
		}
	}()
	t.Cleanup(func() { <-stopped })
}

// WantCleanOutput runs afterboot on the machine, and expects the step's output without the canaries.
func (s Simulated) WantCleanOutput(c Canaries, args ...string) {
	s.T.Helper()
	// The exit code tells how the run is going, which does not matter here.
	output, _ := s.Machine.Command(s.T.Context(), s.Machine.Path("usr/local/bin/afterboot"), args...).CombinedOutput()
	if c.In(output) || len(output) == 0 || args[0] == "logs" && !bytes.Contains(output, []byte("token [redacted]")) {
		s.T.Errorf("afterboot %s printed:\n%s", args, output)
	}
}
