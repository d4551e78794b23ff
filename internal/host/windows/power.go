//go:build windows

package windows

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
)

// These keys are volatile. The class of the first is the boot's id: unlike a value, it is set in one move with the key.
const (
	bootKey       = `SOFTWARE\AfterbootBoot`
	rebootFlagKey = bootKey + `\RebootRequired`
)

func (m *machine) BootID() (string, error) {
	id, err := m.bootID()
	if err != nil {
		return "", fmt.Errorf("cannot tell which boot this is: %w", err)
	}
	return id, nil
}

func readBootID() (string, error) {
	id, err := textOfThisBoot(bootKey, uuid.NewString())
	if err != nil {
		return "", err
	}
	if uuid.Validate(id) != nil {
		return "", fmt.Errorf(`the key HKLM\%s is not Afterboot's; delete it`, bootKey)
	}
	return id, nil
}

// textOfThisBoot returns the text that the first caller in this boot has offered for a volatile key.
func textOfThisBoot(path, offered string) (string, error) {
	if err := makeVolatileKey(path, offered, nil); err != nil {
		return "", err
	}
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, path, registry.QUERY_VALUE)
	if err != nil {
		return "", err
	}
	defer key.Close()
	class := make([]uint16, 128)
	size := uint32(len(class))
	err = windows.RegQueryInfoKey(windows.Handle(key), &class[0], &size, nil, nil, nil, nil, nil, nil, nil, nil, nil)
	return windows.UTF16ToString(class), err
}

func (*machine) Uptime() time.Duration { return windows.DurationSinceBoot() }

// Reboot gives "planned, for an application's installation" as the reason. Without /f, a user's unsaved file would hold it back for good.
func (m *machine) Reboot(host.Env) error {
	printed, err := tool(m.Path(system32("shutdown.exe")), "/r", "/f", "/t", "0", "/d", "p:4:2", "/c", "Afterboot: a step needs a reboot")
	exit, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil, m.ShuttingDown(), ran && exit.ExitCode() == int(windows.ERROR_SHUTDOWN_IN_PROGRESS):
		return nil
	case !ran:
		return fmt.Errorf("%w: %w", host.ErrNoWayToReboot, err)
	}
	return fmt.Errorf("shutdown.exe: %w (%s)", err, printed)
}

func (m *machine) FlagReboot() error {
	_, err := m.BootID() // which makes the key above
	return cmp.Or(err, makeVolatileKey(rebootFlagKey, "", nil))
}

// rebootKeys exist while a reboot is pending.
var rebootKeys = []string{
	currentVersionKey + `Component Based Servicing\RebootPending`,
	currentVersionKey + `WindowsUpdate\Auto Update\RebootRequired`,
	`SYSTEM\CurrentControlSet\Services\Netlogon\JoinDomain`,
	rebootFlagKey,
}

func (*machine) RebootRequired(host.Env) bool {
	renames := valueAt(controlKey+"Session Manager", "PendingFileRenameOperations", registry.Key.GetStringsValue)
	activeName := textAt(controlKey+`ComputerName\ActiveComputerName`, "ComputerName")
	nextName := textAt(controlKey+`ComputerName\ComputerName`, "ComputerName")
	isRenamed := activeName != "" && nextName != "" && !strings.EqualFold(activeName, nextName)
	return slices.ContainsFunc(rebootKeys, hasKey) || strings.Join(renames, "") != "" || isRenamed
}

// shutdownNote is written by the service, which Windows tells of a shutdown before any program.
func (m *machine) shutdownNote() string { return filepath.Join(m.RunDir(), "shutting-down") }

func (m *machine) noteShutdown() error { return os.WriteFile(m.shutdownNote(), nil, 0o600) }

func (m *machine) ShuttingDown() bool { return durable.Exists(m.shutdownNote()) || sessionIsEnding() }

func (m *machine) StaysUp() bool { return m.hasServices() && !m.ShuttingDown() }
