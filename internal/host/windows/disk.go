//go:build windows

package windows

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/filelock"
	"github.com/afterboot/afterboot/internal/host"
)

// volume is the name that a file system has whatever its drive letter, as in \\?\Volume{GUID}\.
type volume string

// Flush leaves shares alone, where one dead server would block it.
func (m *machine) Flush() error {
	defer fault.Around("flush", "")()
	if err := flushRegistry(); err != nil {
		return err
	}
	volumes, err := allVolumes()
	if err != nil {
		return fmt.Errorf("cannot list the disks: %w", err)
	}
	vital := []volume{volumeAt(systemRoot()), volumeAt(m.StateDir())}
	return flushVolumes(slices.DeleteFunc(volumes, func(v volume) bool { return !v.takesWrites() }), vital, volume.flush)
}

func flushVolumes(volumes, vital []volume, flushOne func(volume) error) (other error) {
	for _, v := range volumes {
		err := flushOne(v)
		switch {
		case err == nil, errors.Is(err, windows.ERROR_WRITE_PROTECT):
		case errors.Is(err, windows.ERROR_INVALID_FUNCTION), errors.Is(err, windows.ERROR_NOT_SUPPORTED): // its driver has no such thing
		case slices.Contains(vital, v):
			return fmt.Errorf("cannot flush %s: %w", v, err)
		default:
			other = fmt.Errorf("cannot flush %s: %w; %w", v, err, host.ErrOtherDisk)
		}
	}
	return other
}

func allVolumes() (volumes []volume, err error) {
	var name [windows.MAX_PATH]uint16
	search, err := windows.FindFirstVolume(&name[0], uint32(len(name)))
	if err != nil {
		return nil, err
	}
	defer windows.FindVolumeClose(search)
	for ; err == nil; err = windows.FindNextVolume(search, &name[0], uint32(len(name))) {
		volumes = append(volumes, volume(windows.UTF16ToString(name[:])))
	}
	if errors.Is(err, windows.ERROR_NO_MORE_FILES) {
		return volumes, nil
	}
	return nil, err
}

// volumeAt returns the local volume that holds a path, which need not exist, or "".
func volumeAt(path string) volume {
	var name [windows.MAX_PATH]uint16
	if windows.GetVolumeNameForVolumeMountPoint(topOf(path), &name[0], uint32(len(name))) != nil {
		return ""
	}
	return volume(windows.UTF16ToString(name[:]))
}

// topOf returns the drive, or the folder, at which a path's file system is mounted. If that is not known it is empty, which names nothing.
func topOf(path string) *uint16 {
	top := make([]uint16, len(path)+windows.MAX_PATH)
	name, err := windows.UTF16PtrFromString(path)
	if err != nil || windows.GetVolumePathName(name, &top[0], uint32(len(top))) != nil {
		top[0] = 0
	}
	return &top[0]
}

// mountedAt returns the volume's first drive or folder. One that has none, such as the recovery partition, gives "".
func (v volume) mountedAt() string {
	paths := make([]uint16, windows.MAX_LONG_PATH)
	var length uint32
	if windows.GetVolumePathNamesForVolumeName(windows.StringToUTF16Ptr(string(v)), &paths[0], uint32(len(paths)), &length) != nil {
		return ""
	}
	return windows.UTF16ToString(paths)
}

func (v volume) String() string {
	if path := v.mountedAt(); path != "" {
		return path
	}
	return string(v)
}

// takesWrites is false for a disk that is not formatted yet, or is locked by BitLocker.
func (v volume) takesWrites() bool {
	path := v.mountedAt()
	top := windows.StringToUTF16Ptr(path)
	if path == "" || windows.GetDriveType(top) != windows.DRIVE_FIXED {
		return false
	}
	readOnly, err := isReadOnly(top)
	return err == nil && !readOnly
}

func isReadOnly(top *uint16) (bool, error) {
	var flags uint32
	err := windows.GetVolumeInformation(top, nil, 0, nil, nil, &flags, nil, 0)
	return flags&windows.FILE_READ_ONLY_VOLUME != 0, err
}

func (v volume) flush() error {
	device := windows.StringToUTF16Ptr(strings.TrimSuffix(string(v), `\`)) // with that ending it names the top folder
	handle, err := windows.CreateFile(device, windows.GENERIC_WRITE, windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE, nil, windows.OPEN_EXISTING, 0, 0)
	if err != nil {
		return err
	}
	return errors.Join(windows.FlushFileBuffers(handle), windows.CloseHandle(handle))
}

func (*machine) DiskAt(path string) host.Disk {
	var forCaller, size, free uint64
	top := topOf(path)
	if !durable.Exists(path) || windows.GetDiskFreeSpaceEx(top, &forCaller, &size, &free) != nil {
		return host.Disk{Free: math.MaxInt64}
	}
	readOnly, _ := isReadOnly(top)
	const crumbs = 64 << 10 // a write fails before the very last cluster has gone
	return host.Disk{Full: size > 0 && forCaller < crumbs, ReadOnly: readOnly, Free: int64(forCaller)}
}

// SameDisk goes by the volumes' names, since a disk that was made from a snapshot has the serial number of its source.
func (*machine) SameDisk(a, b string) bool {
	first := volumeAt(a)
	return durable.Exists(a) && durable.Exists(b) && first != "" && first == volumeAt(b)
}

func (*machine) InMemory(string) bool { return false }

// RemoveTree has nothing to refuse: a junction, or a volume that is mounted in the folder, is removed as a link and never entered.
func (*machine) RemoveTree(dir string) error {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	defer fault.Around("empty", dir)()
	return filelock.RemoveAll(filepath.Clean(dir))
}

// StateOf leaves Changed out, since any program can set that time here.
func (*machine) StateOf(info fs.FileInfo) host.FileState {
	return host.FileState{Size: info.Size(), Modified: info.ModTime().UnixNano()}
}

// Unshared is never known: the file is open here, and Windows does not say who else has it.
func (*machine) Unshared(*os.File) bool { return false }
