//go:build integration

// Package deploy tests what a person copies: the templates and settings under examples/, the
// settings in the manual, and the files of a release. It finds them by walking the checkout.
package deploy

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/isolate"
)

func TestMain(m *testing.M) {
	os.Exit(isolate.Run(m))
}

var unpacking sync.Mutex

// packaged returns the path of the packaged binary, which all tests share. Its folder goes with the namespaces.
func packaged(t *testing.T) string {
	t.Helper()
	unpacking.Lock()
	defer unpacking.Unlock()
	path := filepath.Join(os.TempDir(), "afterboot")
	if !bed.Exists(path) {
		bed.Must(t, os.Rename(bed.Binary(t), path))
	}
	return path
}

// find returns the files under a folder of the checkout that have one of the extensions, by their
// paths from the top of the checkout. Finding none is a failure.
func find(t *testing.T, folder string, extensions ...string) []string {
	t.Helper()
	var found []string
	bed.Must(t, fs.WalkDir(os.DirFS(bed.Checkout(t)), folder, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata"):
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains(extensions, filepath.Ext(path)):
			found = append(found, path)
		}
		return nil
	}))
	if len(found) == 0 {
		t.Fatalf("%s has no %s files", folder, strings.Join(extensions, " or "))
	}
	return found
}

func inCheckout(t *testing.T, path string) string {
	t.Helper()
	return filepath.Join(bed.Checkout(t), path)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	bed.Must(t, err)
	return string(text)
}

// write puts a file into dir and returns its path.
func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	bed.Must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// outcome is how a program ended.
type outcome struct {
	stdout, stderr string
	err            error
}

// run runs a program with an empty home, and with none of the machine's variables.
func run(t *testing.T, env []string, program string, args ...string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append([]string{"PATH=/usr/bin:/bin", "HOME=" + t.TempDir(), "TMPDIR=" + os.TempDir()}, env...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	return outcome{stdout.String(), stderr.String(), err}
}

// must returns the standard output of a program that has to succeed.
func (o outcome) must(t *testing.T) string {
	t.Helper()
	if o.err != nil {
		t.Fatalf("%v\n%s%s", o.err, o.stdout, o.stderr)
	}
	return o.stdout
}

// parameter returns the value that testdata/parameters.yaml has for a name, or "".
func parameter(t *testing.T, name string) string {
	t.Helper()
	var values map[string]string
	bed.Must(t, yaml.Unmarshal([]byte(read(t, "testdata/parameters.yaml")), &values))
	for key, value := range values {
		if strings.EqualFold(key, strings.ReplaceAll(name, "_", "")) {
			return value
		}
	}
	return ""
}
