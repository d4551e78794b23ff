package output

import (
	"io"
	"path/filepath"
	"strings"
	"testing"
)

func TestALogThatGivesWayIsStillFollowedAndSaysThatItIsCut(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	c := &capped{log: Log(filepath.Join(t.TempDir(), "a.log")), maxPart: int64(Usual)}
	must(c.open())
	defer c.file.Close()
	if c.giveWay() {
		t.Error("an empty log claims to have made room")
	}
	var followed strings.Builder
	reader := c.log.Follow()
	defer reader.Close()
	say := func(text string) {
		_, err := io.WriteString(c, text)
		must(err)
		err = reader.CopyTo(&followed)
		must(err)
	}
	say("a long beginning, ")
	c.giveWay()
	say("the end")

	snapshot, err := c.log.Snapshot()
	must(err)
	defer snapshot.Close()
	kept, err := io.ReadAll(snapshot.Reader())
	must(err)
	if followed.String() != "a long beginning, "+cutNotice+"the end" || string(kept) != cutNotice+"the end" {
		t.Errorf("followed %q and kept %q", followed.String(), kept)
	}
}
