//go:build windows

package windows

import (
	"errors"
	"runtime"
	"time"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/settings"
)

func (m *machine) Awaited(condition string) string {
	if condition == settings.WaitPackageLock {
		return m.HeldPackageLock()
	}
	// Scripts know nothing of AFTERBOOT_ROOT, so a path that one of them makes counts too.
	if !m.has(condition) && !durable.Exists(condition) {
		return condition + " to exist"
	}
	return ""
}

// SetupUnfinished takes a machine that says nothing of its setup for finished.
func (*machine) SetupUnfinished() bool {
	state := textAt(currentVersionKey+`Setup\State`, "ImageState")
	return state != "" && state != "IMAGE_STATE_COMPLETE"
}

func (*machine) CloudInitAtWork() bool { return false }

func (*machine) CloudInitFinished() bool { return true }

// ProvisionedAt is the date of installation, which setup sets anew on each VM that is made from an image.
func (*machine) ProvisionedAt() (at time.Time, known bool) {
	seconds := numberAt(`SOFTWARE\Microsoft\Windows NT\CurrentVersion`, "InstallDate")
	if seconds == 0 {
		return at, false
	}
	return time.Unix(int64(seconds), 0), true
}

// installerMutex is held by Windows Installer while it changes the machine.
const installerMutex = `Global\_MSIExecute`

// HeldPackageLock can only find out by taking the mutex for a moment. An installer waits longer than that.
func (*machine) HeldPackageLock() string {
	const lock = "the lock of Windows Installer"
	mutex, err := windows.OpenMutex(windows.SYNCHRONIZE, false, windows.StringToUTF16Ptr(installerMutex))
	if errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		return lock
	} else if err != nil {
		return ""
	}
	defer windows.CloseHandle(mutex) //nolint:errcheck // it has just been opened
	runtime.LockOSThread()           // a mutex belongs to a thread
	defer runtime.UnlockOSThread()
	if event, _ := windows.WaitForSingleObject(mutex, 0); event == uint32(windows.WAIT_TIMEOUT) {
		return lock
	}
	_ = windows.ReleaseMutex(mutex)
	return ""
}

func (*machine) PackageManager(host.PackageUse) (host.PackageManager, error) {
	return nil, failure.New(failure.SettingsInvalid, "Run the installer from a script.", "Windows has no package manager of its own")
}
