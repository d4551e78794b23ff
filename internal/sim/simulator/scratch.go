//go:build linux

package simulator

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
)

// makeScratch returns the real path of dir, or of a temporary folder if dir is "".
func makeScratch(dir string) (string, error) {
	var err error
	if dir != "" {
		err = os.MkdirAll(dir, 0o755)
	} else if dir, err = os.MkdirTemp("", "afterboot-sim-"); err == nil {
		err = os.Chmod(dir, 0o755) // a step with `user` has to get in
	}
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", fmt.Errorf("cannot make the scratch folder: %w", err)
	}
	return dir, nil
}

func removeScratch(dir string) error {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	if err != nil {
		return fmt.Errorf("cannot remove %s: %w", dir, err)
	}
	// A script that builds a chroot binds real folders into its own.
	if len(mounts) > 0 {
		return fmt.Errorf("cannot remove %s: a script has mounted something in it", dir)
	}
	if err := os.RemoveAll(dir); err != nil {
		return fmt.Errorf("cannot remove the scratch folder: %w", err)
	}
	return nil
}
