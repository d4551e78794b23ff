//go:build linux

package simulator

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/status"
)

// notSimulated names each thing once: what the machine did not do, what the settings ask in vain,
// and what earlier rounds have listed.
func (s *simulation) notSimulated(round []Goal, earlier []string) ([]string, error) {
	notes, err := s.machine.NotSimulated()
	if err != nil {
		return nil, err
	}
	for _, l := range s.lists {
		steps, err := l.extractingSteps()
		if err != nil {
			return nil, fmt.Errorf("cannot tell which steps extracted files: %w", err)
		}
		for _, step := range steps {
			notes = append(notes, "extract, in step "+step+ofList(l.name)+": its files go under $AFTERBOOT_ROOT, where scripts do not look")
		}
	}
	for _, goal := range round {
		for _, dropped := range goal.dropped {
			notes = append(notes, "the "+dropped.key+" setting"+ofList(goal.List))
		}
	}
	notes = append(notes, earlier...)
	slices.Sort(notes)
	return slices.Compact(notes), nil
}

// ofList is worded as in the stand-in programs' own notes.
func ofList(name listname.Name) string {
	if name == listname.Default {
		return ""
	}
	return " of list " + string(name)
}

// extractingSteps goes by the records, since only the handler sees the steps of stepsFrom.
func (l *list) extractingSteps() (steps []string, err error) {
	state, err := l.openCheckpoint()
	if errors.Is(err, store.ErrNone) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	records, err := state.Steps()
	for name, record := range records {
		if basis := record.Latest(); basis != nil && basis.Fingerprint["extract"] != "" {
			steps = append(steps, name)
		}
	}
	return steps, err
}

const forbiddenHint = "the simulator may be the cause: its scripts cannot change /proc or /sys, mount, " +
	"load a module, set the clock or change the firewall"

var refusedByKernel = regexp.MustCompile(`(?i)read-only file system|operation not permitted|permission denied`)

// looksForbidden reports whether a step failed in the words of a refusal by the overlay.
func looksForbidden(s status.Status) bool {
	return slices.ContainsFunc(s.Substatus, func(sub status.Substatus) bool {
		return sub.State == status.Error && refusedByKernel.MatchString(sub.Message)
	})
}
