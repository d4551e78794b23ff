package plan

import (
	"slices"
	"testing"

	"github.com/afterboot/afterboot/settings"
)

func TestALookAtFinishedWorkAwaitsNoPathOfEitherSystem(t *testing.T) {
	step := Step{Step: settings.Step{WaitFor: []string{"/run/ready", settings.WaitCloudInit, `C:\ready`, "D:/ready", settings.WaitPackageLock}}}
	if got := prepareButForPaths(step, Decision{}).WaitFor; !slices.Equal(got, []string{settings.WaitCloudInit, settings.WaitPackageLock}) {
		t.Errorf("it awaits %q", got)
	}
}
