//go:build linux

package simulator

import (
	"regexp"
	"slices"

	"github.com/afterboot/afterboot/status"
)

const forbiddenHint = "the simulator may be the cause: its scripts cannot change /proc or /sys, mount, " +
	"load a module, set the clock or change the firewall"

var refusedByKernel = regexp.MustCompile(`(?i)read-only file system|operation not permitted|permission denied`)

// looksForbidden reports whether a step failed in the words of a refusal by the overlay.
func looksForbidden(s status.Status) bool {
	return slices.ContainsFunc(s.Substatus, func(sub status.Substatus) bool {
		return sub.State == status.Error && refusedByKernel.MatchString(sub.Message)
	})
}
