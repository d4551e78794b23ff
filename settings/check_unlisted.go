package settings

import (
	"slices"

	"github.com/afterboot/afterboot/internal/text"
	"github.com/afterboot/afterboot/settings/internal/shell"
)

// stepScript is one of a step's scripts, with the key that holds it.
type stepScript struct{ key, text string }

func (s Step) scripts() []stepScript {
	return []stepScript{{"run", s.Run}, {"verify", s.Verify}, {"check", s.Check}}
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
