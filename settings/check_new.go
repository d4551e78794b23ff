package settings

import (
	"reflect"
	"slices"

	"github.com/afterboot/afterboot/settings/internal/document"
)

// CheckNew applies the rules that refuse only new settings. [Parse] and [Settings.ParseSteps] leave
// them out, so that settings which are in force on a VM always open.
//
// steps is s.Steps, or what ParseSteps returned. With no steps it checks the rest, as must be done
// before stepsFrom is fetched. Its error is [Problems].
func (s *Settings) CheckNew(steps []Step) error {
	problems := slices.Clone(s.ifNew)
	if s.StepsFrom != nil && len(steps) > 0 {
		problems = problems.with(steps[0].at.section.ifNew)
	}
	problems = problems.with(s.unlistedSecrets(steps))
	if len(problems) > 0 {
		return problems
	}
	return nil
}

// failIfNew records a problem for [Settings.CheckNew].
func (p place) failIfNew(format string, args ...any) {
	if len(p.section.ifNew) < maxProblems && p.readable() {
		p.section.ifNew = append(p.section.ifNew, p.problem(format, args...))
	}
}

// with returns the problems, and those of others that are not among them.
func (p Problems) with(others Problems) Problems {
	for _, problem := range others {
		if len(p) < maxProblems && !slices.Contains(p, problem) {
			p = append(p, problem)
		}
	}
	return p
}

// checkNotEmpty refuses a YAML key with nothing under it, if taking it as absent would drop what its author asked for.
func (p place) checkNotEmpty(f field, value document.Node) {
	if !f.notEmpty || !value.IsLeftEmpty() {
		return
	}
	if f.typ.Kind() == reflect.Pointer {
		p.failIfNew("has nothing under it; write %s: {} for its defaults, or remove the key", f.name)
		return
	}
	p.failIfNew("has nothing under it; give it a value, or remove the key")
}
