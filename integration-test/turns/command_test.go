//go:build integration

package turns

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/turn"
)

func TestReleasingAFailedHolderLetsItsChangeGoOn(t *testing.T) {
	t.Parallel()
	withEachStore(t, func(t *testing.T, s store) {
		pool := newPool(t, s, 2)
		broken, next := pool[0], pool[1]
		update := bed.Settings{Public: s.settings(1) + "steps: [{name: patch, run: works; mark}]"}
		broken.Break()
		bed.WantFailure(t, broken.Deploy(update), failure.CommandFailed)
		next.Send(update)
		next.Await(bed.WaitingFor("afterboot turns --release"))
		next.WantCommand(0, broken.name+"  failed", "turns")
		next.WantCommand(0, "Released "+broken.name+".\nNo machine has a turn", "turns", "--release", broken.name)
		bed.WantSuccess(t, next.Finish())
	})
}

func TestTurnsListsTheHoldersAndReleasesOnlyOneThatIsNamedClearly(t *testing.T) {
	t.Parallel()
	withEachStore(t, func(t *testing.T, s store) {
		v := newVM(t, s)
		bed.WantSuccess(t, v.Deploy(bed.Settings{Public: bed.FirstStep}))
		v.WantCommand(2, "the settings have no rollout", "turns")
		file := v.Machine.Path("settings.yaml")
		bed.Must(t, os.WriteFile(file, []byte(s.settings(1)+bed.FirstStep), 0o600))
		v.WantCommand(0, `"holders": []`, "turns", file, "--json")

		now, change := time.Now().UTC().Truncate(time.Second), turn.Change{Steps: "0123456789ab"}
		earlier := now.Add(-time.Hour)
		writeHolders(t, s,
			turn.Holder{ID: "id-2", Name: "twin", Change: change, Since: now, Heard: now},
			turn.Holder{ID: "id-1", Name: "twin", Change: change, Since: earlier, Heard: earlier})
		said, err := v.Afterboot("turns", file, "--json")
		bed.Must(t, err)
		var roll turn.Roll
		bed.Must(t, json.Unmarshal([]byte(said), &roll))
		silent := turn.Entry{Name: "twin", ID: "id-1", List: "default", State: turn.Silent, Change: "01234567", Since: earlier, Heard: earlier}
		if len(roll.Holders) != 2 || roll.Holders[0] != silent || roll.Holders[1].State != turn.Live {
			t.Errorf("got %s", said)
		}

		v.WantCommand(2, "give one's id: id-1, id-2", "turns", file, "--release", "twin")
		v.WantCommand(2, "no holder has that name or id", "turns", file, "--release", "other")
		v.WantCommand(2, "needs a name or an id", "turns", file, "--release", "")
		wantHolders(t, s, 2)
		v.WantCommand(0, "Warning: twin is at work and goes on", "turns", file, "--release", "id-2")
		wantHolders(t, s, 1)
		s.setDown(true)
		v.WantCommand(1, "is down or out of reach", "turns", file)
	})
}
