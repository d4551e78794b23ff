//go:build integration

package bed

import (
	"encoding/json"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/afterboot/afterboot/internal/sim"
)

// Settings are the two sections, written in YAML to be easy to read. The handler gets them as JSON.
type Settings struct{ Public, Protected string }

// File returns the content of N.settings.
func (s Settings) File(t *testing.T, tenant *sim.Tenant) []byte {
	t.Helper()
	file, err := tenant.SettingsFile(yamlToJSON(t, s.Public), yamlToJSON(t, s.Protected))
	Must(t, err)
	return file
}

func yamlToJSON(t *testing.T, text string) []byte {
	t.Helper()
	if text == "" {
		return nil
	}
	var value any
	Must(t, yaml.Unmarshal([]byte(text), &value))
	encoded, err := json.Marshal(value)
	Must(t, err)
	return encoded
}

// Marking returns settings with one step, which needs a secret and marks word.
func Marking(word string) Settings {
	return Settings{
		Protected: `secrets: {TOKEN: open-sesame}`,
		Public:    `steps: [{name: only, run: 'test "$TOKEN" = open-sesame; mark ` + word + `', secrets: [TOKEN]}]`,
	}
}

// Pieces of public settings.
const (
	FirstStep = "steps:\n- {name: first, run: mark}\n"
	TwoSteps  = FirstStep + "- {name: second, run: mark}\n"
	// ShortDeadline leaves a busy machine time to meet the obstacle first.
	ShortDeadline = "deadline: 10s\n"
)

// SecondStepRuns is TwoSteps with a second step that runs the file job.sh.
func SecondStepRuns(fileEntry string) string {
	return FirstStep + "- {name: second, files: [" + fileEntry + "], run: sh job.sh}\n"
}
