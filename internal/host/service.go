package host

import (
	"errors"
	"time"

	"github.com/afterboot/afterboot/internal/listname"
)

// RunnerCommand is the hidden command that the runner is started with.
const RunnerCommand = "run"

// The commands below RunnerCommand.
const (
	// CheckCommand is what a list's timer runs, with --name.
	CheckCommand = "check"
	// PollerCommand is the poller, which watches for the VM's end.
	PollerCommand = "events"
)

// ErrNoTimers means that nothing on this machine can run a command at intervals.
var ErrNoTimers = errors.New("there is no service manager to keep a timer")

// FirstCheckAfter gives a machine its checks although it never stays up for a whole interval.
func FirstCheckAfter(interval time.Duration) time.Duration { return min(interval, 15*time.Minute) }

// CheckDelayWithin bounds the random delay of each check.
func CheckDelayWithin(interval time.Duration) time.Duration { return min(interval/10, 15*time.Minute) }

// Service keeps the runner installed, and starts it.
type Service interface {
	// Preinstall does the slow part of a first Install, the copy. It never replaces
	// a runner, as only Install's caller knows that this version can read the state.
	Preinstall() error
	// Install makes this very program the runner, puts it on PATH and has it start at boot.
	Install() error
	// InstalledVersion returns that of the runner, or "" if there is none that works.
	InstalledVersion() string
	// Uninstall undoes Install, but for the copy, which goes with the state folder.
	// It stops a runner that the service manager started, and removes every timer and the poller.
	Uninstall() error
	// StartRunner starts the runner without waiting for it. A second one exits at once.
	StartRunner() error
	// Replaced reports whether another program has been installed since this one started.
	Replaced() bool
	// BecomeInstalled hands this process's work to the installed program: to its runner, or to a command below that.
	// It returns only on failure.
	BecomeInstalled(command ...string) error
	// SetCheckTimer has CheckCommand run for a list at this interval, in later boots too. Zero removes the timer.
	// It costs little if nothing changes. The error may be ErrNoTimers.
	SetCheckTimer(list listname.Name, every time.Duration) error
	// SetPoller starts the machine's one poller and has it start at boot, or else stops and removes it.
	// It costs little if nothing changes.
	SetPoller(on bool) error
	// ClaimPoller makes this process the poller, until it calls release. Release is nil if there is one already.
	ClaimPoller() (release func(), err error)
	// ResumesAtBoot reports whether the runner starts by itself after a reboot.
	ResumesAtBoot() bool
	// CanRunPrograms fails if programs are barred from where the runner is kept, now or from the next boot on.
	CanRunPrograms() error
}

// ErrNoWayToReboot means that asking again is of no use.
var ErrNoWayToReboot = errors.New("there is no way to reboot")

// Power knows of boots and reboots.
type Power interface {
	// BootID differs from one boot to the next.
	BootID() (string, error)
	// Uptime is how long ago this boot began, or zero if that cannot be read.
	Uptime() time.Duration
	// Reboot asks once for a reboot. A refusal stands: a cruder way could override what holds the reboot back.
	Reboot(env Env) error
	// RebootRequired reports whether installed updates need a reboot.
	RebootRequired(env Env) bool
	// FlagReboot tells other software, such as kured, that a reboot is wanted.
	FlagReboot() error
	// ShuttingDown reports whether the machine is known to be going down.
	ShuttingDown() bool
	// StaysUp reports whether the machine is known not to be going down.
	StaysUp() bool
}
