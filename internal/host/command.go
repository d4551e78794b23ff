package host

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/lazy"
)

// Command is a script and all that it runs with.
type Command struct {
	Script []byte
	Style  Style
	// Protected keeps Script off the disk.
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
	// Work runs as its #! line says, and otherwise in a shell that stops at the first failure, also one in a pipeline.
	Work Style = iota
	// Probe is Work without pipefail, since `x | grep -q` can end with 141 when it has found its line.
	Probe
	// Line is a command line for `/bin/sh -c`.
	Line
	// Program is executed as script.sh.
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

// ErrAbandoned makes Run return and leave the command running, if it is the cause of the context's end.
var ErrAbandoned = errors.New("the command was left running")

// Exit is how a command ended.
type Exit struct {
	Code   int    // -1 after a signal
	Signal string // such as SIGKILL
}

// Strict reports whether the command runs with pipefail, if its shell has that.
func (c Command) Strict() bool { return c.Style == Work && c.interpreter() == nil }

// content is the script as it is saved. Blank space before a #! line, as a heredoc leaves it, would hide that line.
func (c Command) content() []byte {
	trimmed := bytes.TrimLeft(c.Script, " \t\r\n")
	if (c.Style == Work || c.Style == Probe) && bytes.HasPrefix(trimmed, []byte("#!")) {
		return trimmed
	}
	return c.Script
}

// interpreter returns the program and the argument of the #! line, as the kernel reads them, or nil.
func (c Command) interpreter() []string {
	first, _, _ := bytes.Cut(c.content(), []byte("\n"))
	line, found := strings.CutPrefix(string(first), "#!")
	if !found {
		return nil
	}
	line = strings.TrimSpace(line)
	if gap := strings.IndexAny(line, " \t"); gap >= 0 {
		return []string{line[:gap], strings.TrimSpace(line[gap:])}
	}
	return []string{line}
}

var (
	shellName    = lazy.Compile(`\b(ba|da|a|k|z)?sh$`)
	resolvesLink = lazy.Compile(`\b(readlink|realpath)\b`)
)

// usesRealPath reports whether a script may look for its folder behind the links to it. Python and Node always do.
func (c Command) usesRealPath() bool {
	inShell := c.interpreter() == nil || slices.ContainsFunc(c.interpreter(), shellName.MatchString)
	return !inShell || resolvesLink().Match(c.Script)
}

// arguments returns the command line that runs the script at path. But for a
// Program it names the interpreter, so that the script's folder may be mounted noexec.
func (c Command) arguments(path string) []string {
	quoted := "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
	switch {
	case c.Style == Line:
		return []string{"/bin/sh", "-c", ". " + quoted}
	case c.Style == Program:
		return []string{"/bin/sh", "-c", quoted}
	case c.interpreter() != nil:
		return append(c.interpreter(), path)
	}
	shell, isBash := c.Env.lookPath("bash")
	if !isBash {
		shell = "/bin/sh"
	}
	if c.Strict() && (isBash || shHasPipefail()) {
		return []string{shell, "-e", "-o", "pipefail", path}
	}
	return []string{shell, "-e", path}
}

func shHasPipefail() bool {
	_, err := Env{"PATH=/bin"}.tool("sh", "-o", "pipefail", "-c", ":")
	return err == nil
}
