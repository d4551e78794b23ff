//go:build integration

package nspawn

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// cgroup holds all the processes of one guest. It lies below the cgroup of the tests.
type cgroup struct {
	dir *os.File
}

func newCgroup(t testing.TB, name string) *cgroup {
	hierarchy := t.TempDir()
	if err := unix.Mount("cgroup2", hierarchy, "cgroup2", 0, ""); err != nil {
		bed.Unavailable(t, "cannot mount cgroup2: "+err.Error())
	}
	t.Cleanup(func() { bed.Must(t, unix.Unmount(hierarchy, unix.MNT_DETACH)) })

	path := filepath.Join(hierarchy, name)
	if err := os.Mkdir(path, 0o755); err != nil {
		bed.Unavailable(t, "cannot create a cgroup: "+err.Error())
	}
	dir, err := os.Open(path)
	bed.Must(t, err)
	c := &cgroup{dir: dir}
	t.Cleanup(func() {
		defer dir.Close()
		// Removal is refused until the last killed process has gone.
		bed.Eventually(t, func() error { return errors.Join(c.removeChildren(), os.Remove(path)) })
	})
	return c
}

func (c *cgroup) kill() error {
	return os.WriteFile(filepath.Join(c.dir.Name(), "cgroup.kill"), []byte("1"), 0)
}

// initPID returns the number under which the tests see the guest's systemd.
func (c *cgroup) initPID() (string, error) {
	list, err := os.ReadFile(filepath.Join(c.dir.Name(), "payload/init.scope/cgroup.procs"))
	if err != nil {
		return "", fmt.Errorf("the guest is not up: %w", err)
	}
	for pid := range strings.FieldsSeq(string(list)) {
		// NSpid lists a process's number in each namespace, the innermost last.
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		if strings.Contains(string(status), "\nNSpid:\t"+pid+"\t1\n") {
			return pid, nil
		}
	}
	return "", errors.New("the guest is not up: it has no init")
}

// removeChildren clears away the cgroups that a boot has made.
func (c *cgroup) removeChildren() error {
	var children []string
	err := filepath.WalkDir(c.dir.Name(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != c.dir.Name() {
			children = append(children, path)
		}
		return err
	})
	for _, child := range slices.Backward(children) {
		err = errors.Join(err, os.Remove(child))
	}
	return err
}
