package host

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/afterboot/afterboot/settings"
)

// Processes runs commands and ends them.
type Processes interface {
	// Run runs a command, with no standard input, until its first process ends. What that leaves
	// behind lives on. If ctx ends first, so do all its processes, and the error is ctx's cause.
	Run(ctx context.Context, c Command) (Exit, error)
	// LookupUser finds an account by name or number; "" is this process's own.
	LookupUser(name string) (User, error)
	// LoginEnv adds to env what it lacks of the variables that a user's login would set.
	LoginEnv(env Env, user User) Env
	// EndLeftovers ends what remains of a command whose runner died.
	EndLeftovers()
	// Terminate asks a process to end, and does not wait for that.
	Terminate(pid int) error
	// HandedOver returns the pipe through which LogCommand learns of its log and of the secrets.
	HandedOver() *os.File
}

// LogCommand is the hidden command, under RunnerCommand, that copies a daemon's output from its standard input to a log.
const LogCommand = "log"

// ErrAbandoned makes Run return and leave the command running, if it is the cause of the context's end.
var ErrAbandoned = errors.New("the command was left running")

// lastWords is how long a cancelled command has to end by itself. A script whose
// last line reboots is about to, and its success should be recorded rather than cut off.
const lastWords = 500 * time.Millisecond

// Await is for Run. It returns what wait returns, unless ctx ends first, and then ctx's cause.
// With cutOff, the caller must end the command's processes.
func Await(ctx context.Context, wait func() error) (cutOff bool, err error) {
	ended := make(chan error, 1)
	go func() { ended <- wait() }()
	select {
	case err := <-ended:
		return false, err
	case <-ctx.Done():
	}
	if errors.Is(context.Cause(ctx), ErrAbandoned) {
		return false, ErrAbandoned
	}
	select {
	case err := <-ended:
		if err == nil {
			return false, nil
		}
	case <-time.After(lastWords):
	}
	return true, context.Cause(ctx)
}

// Command is a script and all that it runs with.
type Command struct {
	Script []byte
	Style  Style
	// Shell is "" for the system's usual one.
	Shell settings.Shell
	// SuccessCodes are those that the step takes for success. A shell that can goes on after a program that ends with one.
	SuccessCodes []int
	// Arguments, if set, are a program and its arguments, which are started in place of a script.
	Arguments []string
	// Protected keeps Script off the disk or, where the system has no files in memory, takes it off as soon as it has run.
	Protected bool
	Dir       string
	// StandIn, if it is set, is what the command finds at Dir.
	StandIn *StandIn
	Env     Env
	User    User
	// Stderr may be nil, in which case both streams go to Stdout in the order written.
	Stdout, Stderr io.Writer
}

// Style says how a script is started.
type Style int

// The styles.
const (
	// Work is a step's script. It stops at the first failure, also one in a pipeline.
	Work Style = iota
	// Probe is a check. Only the last command of a pipeline counts, since a search may leave at its first match.
	Probe
	// Line is Custom Script's command line.
	Line
	// Program is Custom Script's script, which is executed as a file.
	Program
)

// ScriptFiles matches the names that a step's scripts have in its folder.
const ScriptFiles = ".afterboot-*"

// StandIn is a folder that takes the place of a command's own, which so stays as it is.
type StandIn struct {
	Dir string
	// Shared names the files and folders of the real one that are to be seen in the stand-in too. Dir has their parents.
	Shared []string
}

// Exit is how a command ended.
type Exit struct {
	Code   int    // -1 after a signal
	Signal string // the signal's name
	// NeedsReboot says that Code is this system's way to say "done, then reboot".
	NeedsReboot bool
	// Barred is set if a program could not be run because the command's folder allows none. It says why, as a clause.
	Barred string
	// Meaning explains a Code that the system gives by itself, as a clause. Advice says what to do about it.
	Meaning, Advice string
}

// User is an account that a command can run as.
type User struct {
	Name, Home string
	UID, GID   int
	Groups     []int
}

// IsSelf reports whether this process already runs as u.
func (u User) IsSelf() bool { return u.UID == os.Geteuid() }
