//go:build linux

package linux

import (
	"errors"
	"slices"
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
