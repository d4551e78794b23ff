package settings

import (
	"reflect"
	"slices"

	"github.com/afterboot/afterboot/internal/text"
	"github.com/afterboot/afterboot/settings/internal/document"
	"github.com/afterboot/afterboot/settings/internal/shell"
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
	return problems.with(s.unlistedSecrets(steps)).orNil()
}

// failIfNew records a problem for [Settings.CheckNew].
func (p place) failIfNew(format string, args ...any) {
	if len(p.section.ifNew) < maxProblems && p.readable() {
		p.section.ifNew = append(p.section.ifNew, p.problem(format, args...))
	}
}

// checkNotEmpty refuses a YAML key with nothing under it, if taking it as absent would drop what its author asked for.
func (p place) checkNotEmpty(f field, value document.Node) {
	if !f.notEmpty || !value.IsLeftEmpty() {
		return
	}
	if f.typ.Kind() == reflect.Pointer && f.typ != reflect.TypeFor[*Rollout]() { // which has no default store
		p.failIfNew("has nothing under it; write %s: {} for its defaults, or remove the key", f.name)
		return
	}
	p.failIfNew("has nothing under it; give it a value, or remove the key")
}

// stepScript is one of a step's scripts, with the key that holds it.
type stepScript struct{ key, text string }

func (s Step) scripts() []stepScript {
	return []stepScript{{"run", s.Run}, {"verify", s.Verify}, {"check", s.Check}, {"undo", s.Undo}}
}

// alwaysSet are variables that a script gets from Afterboot or from its shell, whatever its step lists.
var alwaysSet = []string{"HOME", "USER", "LOGNAME", "PATH", "PWD", "SHELL", "HOSTNAME", "UID"}

// unlistedSecrets finds scripts that read a secret which their step does not list, and so would get an empty value.
func (s *Settings) unlistedSecrets(steps []Step) Problems {
	if s.IsCustomScript() || len(s.Secrets) == 0 {
		return nil
	}
	var problems Problems
	known := map[string][]string{} // by script, since a YAML alias can repeat a long one in every step
	for _, step := range steps {
		if step.os == Windows { // its scripts are not parsed, so it gets only a warning
			continue
		}
		for _, script := range step.scripts() {
			if _, ok := known[script.text]; !ok {
				known[script.text] = s.secretsReadBy(script.text)
			}
			for _, name := range known[script.text] {
				if len(problems) < maxProblems && !step.gets(name) {
					problems = append(problems, step.at.key(script.key).problem(
						"reads $%s, which is empty unless the step lists that secret; add %[1]s to the step's secrets", name))
				}
			}
		}
	}
	return problems
}

func (s *Settings) secretsReadBy(script string) []string {
	return slices.DeleteFunc(shell.Needs(string(text.Unix([]byte(script)))), func(name string) bool {
		_, isSecret := s.Secrets[name]
		return !isSecret
	})
}

func (s Step) gets(variable string) bool {
	_, inEnv := s.Env[variable]
	return inEnv || slices.Contains(s.Secrets, variable) || slices.Contains(alwaysSet, variable)
}
