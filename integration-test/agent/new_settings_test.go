//go:build integration

package agent

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

// The stored state "guarded" shows that these rules spare settings which are in force.
func TestNewSettingsWhoseScriptReadsAnUnlistedSecretRunNothing(t *testing.T) {
	t.Parallel()
	const steps = `[{name: first, run: mark}, {name: enrol, run: 'mark "$TOKEN"'}]`
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	store.Put("steps.yaml", []byte(steps))
	for _, public := range []string{"steps: " + steps, store.Settings + "stepsFrom: " + store.URL + "steps.yaml"} {
		s := v.Deploy(bed.Settings{Public: public, Protected: "secrets: {TOKEN: open-sesame}"})
		bed.WantFailure(t, s, failure.SettingsInvalid, "steps[1]", "TOKEN")
		v.WantMarks()
	}
}
