package settings

import (
	"fmt"
	"slices"
)

// Warnings says where these steps may not do what their author expects.
// That depends on the machine or on what was meant, so they are not refused.
func (s *Settings) Warnings(steps []Step) []string {
	warnings := s.holdWarnings(steps)
	for _, step := range steps {
		if slices.ContainsFunc([]string{step.Run, step.Verify, step.Check}, typeset.MatchString) {
			warnings = append(warnings, fmt.Sprintf(
				"step %q has a typographic quote, dash or no-break space in its script, which a shell takes for a letter", step.Name))
		}
	}
	return warnings
}

// typeset matches, outside a comment, what a word processor makes of a quote, a space or an option's dash.
var typeset = newPattern(`(?m)^[^#\n]*([“”‘’\x{A0}]| [–—][A-Za-z])`)
