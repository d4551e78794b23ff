package settings

import (
	"cmp"
	"slices"

	"github.com/afterboot/afterboot/internal/fact"
)

// OS is a system that settings can be meant for. The zero value stands for Linux.
type OS string

// The values of OS.
const (
	Linux   OS = "linux"
	Windows OS = "windows"
)

// Shell is what runs a step's scripts on Windows.
type Shell string

// The values of Shell.
const (
	WindowsPowerShell Shell = "powershell"
	PowerShell7       Shell = "pwsh"
	Cmd               Shell = "cmd"
)

// OS returns the system that the settings have been checked for.
func (s *Settings) OS() OS { return cmp.Or(s.os, Linux) }

// KeepsFilesAsTheyAre reports whether downloaded scripts keep their byte order marks and line ends.
// On Windows a signature covers those, and they say how the script is read.
func (s *Settings) KeepsFilesAsTheyAre() bool { return s.SkipDos2Unix || s.OS() == Windows }

// judgedFor returns the system whose rules a step must meet. That is the target, unless the step is only for the other one.
func (s Step) judgedFor(target OS) OS {
	other := Windows
	if target == Windows {
		other = Linux
	}
	if !s.mayApplyOn(target) && s.mayApplyOn(other) {
		return other
	}
	return target
}

// mayApplyOn reports whether what the step's conditions say of os.type leaves room for a system.
func (s Step) mayApplyOn(os OS) bool {
	matches := func(globs []string) bool {
		return slices.ContainsFunc(globs, func(glob string) bool { return fact.Matches(glob, string(os)) })
	}
	for name, globs := range s.If {
		if name.Is(fact.OSType) && !matches(globs) {
			return false
		}
	}
	for name, globs := range s.Unless {
		if name.Is(fact.OSType) && matches(globs) && len(s.Unless) == 1 {
			return false
		}
	}
	return true
}
