//go:build linux

package linux

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/moby/sys/mountinfo"

	"github.com/afterboot/afterboot/internal/host"
)

func TestOnlyTheSystemsAndTheStatesDisksCanFailAFlush(t *testing.T) {
	var mounts []*mountinfo.Info
	for i, point := range []string{"/data", "/", "/var", "/var/log"} {
		mounts = append(mounts, &mountinfo.Info{Minor: i, Mountpoint: point, FSType: "ext4", Source: "/dev/disk"})
	}
	for dead, other := range map[string]bool{"/": false, "/var": false, "/data": true, "/var/log": true} {
		var tried []string
		err := newMachine(nil).flush(mounts, func(point string) (bool, error) {
			if tried = append(tried, point); point == dead {
				return true, unix.EIO
			}
			return true, nil
		})
		if !errors.Is(err, unix.EIO) || errors.Is(err, host.ErrOtherDisk) != other || other && !slices.Contains(tried, "/var") {
			t.Errorf("with %s dead: %v, having tried %q", dead, err, tried)
		}
	}
}

func TestAMountThatComesLaterIsSeen(t *testing.T) {
	var table mountTable
	point := t.TempDir()
	has := func() bool {
		mounts, err := table.read()
		if err != nil {
			t.Fatal(err)
		}
		return slices.ContainsFunc(mounts, func(mount *mountinfo.Info) bool { return mount.Mountpoint == point })
	}
	if os.Getenv("IN_OWN_NAMESPACE") == "" {
		again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "IN_OWN_NAMESPACE=1")
		again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if said, err := again.CombinedOutput(); errors.Is(err, syscall.EPERM) && os.Getenv("CI") == "" {
			t.Skip("this user may not mount")
		} else if err != nil {
			t.Fatalf("%v: %s", err, said)
		}
		return
	}
	before := has()
	if err := syscall.Mount("tmpfs", point, "tmpfs", 0, ""); err != nil {
		t.Fatal(err)
	}
	defer unmount(point)
	if before || !has() {
		t.Errorf("the table had the mount before it was made (%t), or lacks it afterwards", before)
	}
}
