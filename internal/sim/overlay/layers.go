//go:build linux

package overlay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"
)

// madeAnew are the folders that are not copied.
var madeAnew = []string{"/dev", "/proc", "/run", "/sys"}

func isMadeAnew(path string) bool {
	return slices.ContainsFunc(madeAnew, func(dir string) bool { return within(dir, path) })
}

// mountRoot copies the root file system and then each other mount, since an overlay stops at those.
func (o *Overlay) mountRoot() error {
	// Programs expect / to be a mount, even where it is put together folder by folder.
	if err := o.bindFolder(o.Path("/"), "/", 0); err != nil {
		return err
	}
	if err := o.copyFolder("/"); err != nil {
		return err
	}
	for _, point := range o.mountPoints() {
		if err := o.copyMount(point); err != nil {
			o.LeftEmpty = append(o.LeftEmpty, err)
		}
	}
	return nil
}

// mountPoints returns those to copy, each before the ones inside it.
func (o *Overlay) mountPoints() []string {
	var points []string
	for _, mount := range o.mounts {
		// A look at an automount that is not in use would start it.
		if mount.Mountpoint != "/" && !isMadeAnew(mount.Mountpoint) && mount.FSType != "autofs" {
			points = append(points, mount.Mountpoint)
		}
	}
	slices.Sort(points)
	return slices.Compact(points)
}

func (o *Overlay) copyMount(point string) error {
	// A later mount may hide this one, and a link in the copy may lead out of it.
	for _, path := range []string{point, o.Path(filepath.Dir(point))} {
		if resolved, _ := filepath.EvalSymlinks(path); resolved != path {
			return nil
		}
	}
	return o.copyEntry(point)
}

// copyEntry leaves out sockets, pipes and devices, and what this user may not read.
func (o *Overlay) copyEntry(path string) error {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
	case info.IsDir():
		err = o.copyFolder(path)
	case info.Mode().IsRegular():
		err = o.copyFile(path, path)
	case info.Mode().Type() == fs.ModeSymlink:
		err = copyLink(path, o.Path(path))
	}
	if errors.Is(err, fs.ErrNotExist) || err != nil && unix.Access(path, unix.R_OK) != nil {
		return nil
	}
	return err
}

func (o *Overlay) copyFolder(dir string) error {
	if err := os.MkdirAll(o.Path(dir), 0o755); err != nil {
		return err
	}
	if err := unix.Access(dir, unix.R_OK); err != nil {
		return err
	}
	// In a user namespace the kernel overlays no folder with a mount in it, lest that show what the mount hides.
	if userns.RunningInUserNS() && o.hasMountBelow(dir) {
		return o.copyEachEntry(dir)
	}
	if err := o.mountLayer(dir); err != nil {
		return fmt.Errorf("cannot mount an overlay of %s: %w", dir, err)
	}
	return nil
}

func (o *Overlay) copyEachEntry(dir string) error {
	if err := copyOwnerAndMode(dir, o.Path(dir)); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if isMadeAnew(path) || o.isMountPoint(path) {
			continue
		}
		if err := o.copyEntry(path); err != nil {
			return err
		}
	}
	return nil
}

func (o *Overlay) mountLayer(dir string) error {
	o.layers++
	layer := filepath.Join(o.config.Stage, strconv.Itoa(o.layers))
	changes := filepath.Join(layer, "changes")
	work := filepath.Join(layer, "work")
	if err := errors.Join(os.MkdirAll(changes, 0o755), os.Mkdir(work, 0o755), copyOwnerAndMode(dir, changes)); err != nil {
		return err
	}
	options := []string{"index=off"}
	if userns.RunningInUserNS() {
		options = append(options, "userxattr")
		if err := takeOverSystemFiles(dir, changes); err != nil {
			return err
		}
	}
	// Descriptors stand for the paths, in which a comma or a colon would split the options.
	for option, path := range map[string]string{"lowerdir": dir, "upperdir": changes, "workdir": work} {
		folder, err := os.Open(path)
		if err != nil {
			return err
		}
		defer folder.Close()
		options = append(options, fmt.Sprintf("%s=/proc/self/fd/%d", option, folder.Fd()))
	}
	return unix.Mount("overlay", o.Path(dir), "overlay", unix.MS_NODEV, strings.Join(options, ","))
}
