package settings

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"unicode/utf16"
)

// system returns the one whose rules apply here.
func (c checker) system() OS { return cmp.Or(c.stepOS, c.OS()) }

// refuse records a problem that depends on the system. A Linux machine may have settings in force with a step
// that is only for Windows and breaks its rules. That step never runs there, so those settings still open.
func (c checker) refuse(at place, format string, args ...any) {
	if c.OS() == Linux && c.system() == Windows {
		at.failIfNew(format, args...)
	} else {
		at.fail(format, args...)
	}
}

const (
	onlyLinux   = "; in a list for both systems, give the step if: {os.type: linux}"
	onlyWindows = "; in a list for both systems, give the step if: {os.type: windows}"
)

// checkSystem refuses what a step's system does not have.
func (c checker) checkSystem(at place, step *Step) {
	c.checkSuccessCodes(at.key("successCodes"), step.SuccessCodes)
	if c.OS() == Windows || c.system() == Windows { // a step that is left out may have a log too
		if fault := Windows.nameFault(step.Name); fault != "" && stepName.MatchString(step.Name) {
			c.refuse(at.key("name"), "names the step's folder too, and %s", fault)
		}
	}
	switch {
	case step.Shell == "":
	case c.system() != Windows:
		at.key("shell").fail("is for Windows, since a script's #! line says what runs it" + onLinux + onlyWindows)
	case !at.key("run").given() && !at.key("undo").given():
		at.key("shell").fail("goes with run or undo")
	}
	if c.system() != Windows {
		return
	}
	if step.User != "" {
		c.refuse(at.key("user"), "is not for Windows, where every script runs as SYSTEM, since another user would need a password"+onlyLinux)
	}
	if len(step.Packages) > 0 {
		c.refuse(at.key("packages"), "is not for Windows, which has no package manager for SYSTEM; use files and run with an installer"+onlyLinux)
	}
	if step.Runtime != "" && step.Runtime != Containerd {
		c.refuse(at.key("runtime"), "can only be containerd on Windows")
	}
	c.checkCaseOfVariables(at, step)
}

// checkSuccessCodes also gives a negative code of Windows the number that a process ends with.
func (c checker) checkSuccessCodes(list place, codes []int) {
	for i, code := range codes {
		switch at := list.item(i); {
		case code == ExitReboot:
			at.fail(`cannot be %d, which means "reboot, then run me again"`, ExitReboot)
		case c.system() == Windows:
			codes[i] = int(uint32(code)) //nolint:gosec // the same 32 bits are meant
		case code < 0, code > math.MaxUint8:
			at.fail("must be a whole number from 0 to 255" + onLinux)
		}
	}
}

// checkCaseOfVariables refuses names that are one to Windows. Those that are the same in case too are refused on every system.
func (c checker) checkCaseOfVariables(at place, step *Step) {
	spelled := map[string]string{}
	check := func(at place, name string) {
		folded := Windows.Fold(name)
		switch first, isTaken := spelled[folded]; {
		case !variableName.MatchString(name):
		case isTaken && first != name:
			c.refuse(at, "differs only in case from %s, and Windows takes them for one variable", at.show(first, "another of the step's variables"))
		case folded != name && (isReserved(folded) || folded == outputVariable) && !isReserved(name):
			c.refuse(at, "is reserved: Afterboot sets it, and Windows ignores the case of a variable's name")
		default:
			spelled[folded] = name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(step.Env)) {
		check(at.key("env").entry(name), name)
	}
	for i, name := range step.Secrets {
		check(at.key("secrets").item(i), name)
	}
}

const (
	// maxVariable is the most that Linux passes to a program as one NAME=value.
	maxVariable = 128<<10 - 1
	// maxWindowsVariable is the most UTF-16 characters in one.
	maxWindowsVariable = 32767
)

// variableFault says that a variable is too long for the system, as a predicate. It is "" if it fits.
func (o OS) variableFault(name, value string) string {
	switch pair := name + "=" + value; {
	case o != Windows && len(pair) > maxVariable:
		return "is longer than the 128 KiB that Linux allows a variable"
	case o == Windows && len(pair) > maxWindowsVariable && len(utf16.Encode([]rune(pair))) > maxWindowsVariable:
		return "is longer than the 32,767 characters that Windows allows a variable"
	}
	return ""
}
