//go:build integration

package integration

import (
	"testing"

	"github.com/afterboot/afterboot/internal/failure"
)

// The stored state "guarded" shows that these rules spare settings which are in force.
func TestNewSettingsWhoseScriptReadsAnUnlistedSecretRunNothing(t *testing.T) {
	t.Parallel()
	const steps = `[{name: first, run: mark}, {name: enrol, run: 'mark "$TOKEN"'}]`
	v := newVM(t)
	store := newBlobStore(t, v.machine.Metadata)
	store.put("steps.yaml", []byte(steps))
	for _, public := range []string{"steps: " + steps, store.settings + "stepsFrom: " + store.url + "steps.yaml"} {
		s := v.deploy(sections{public: public, protected: "secrets: {TOKEN: open-sesame}"})
		wantFailure(t, s, failure.SettingsInvalid, "steps[1]", "TOKEN")
		v.wantMarks()
	}
}
