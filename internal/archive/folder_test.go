package archive

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/failure"
)

// usedFolder holds one of each kind of thing that a script may have left.
func usedFolder(t *testing.T) *Folder {
	f := newFolder(t)
	check(extract(f, tarOf(withoutLinksUnderWine(t,
		dir("data", 0o700), file("data/rows", 0o600, "mine"), dir("empty", 0o755), file("file", 0o644, "mine"), soft("link", "data"),
	)...)))
	return f
}

func wantInTheWay(t *testing.T, err error, name string) {
	t.Helper()
	if !failure.Has(err, failure.CannotStart) || !strings.Contains(failure.From(err).Cause, name) {
		t.Errorf("got %v, want CannotStart with %s", err, name)
	}
}

func TestAFileOrLinkReplacesAFileALinkOrAnEmptyFolder(t *testing.T) {
	native.NeedsSymlinks(t)
	f := usedFolder(t)
	wantListing(t, f, tarOf(file("link", 0o644, "new"), soft("file", "link"), hard("empty", "link")), map[string]string{
		"data": "drwx------", "data/rows": "-rw------- mine", "link": "-rw-r--r-- new", "file": "-> link", "empty": "-rw-r--r-- new",
	})
}

func TestAnythingElseInTheWayIsNamedAndKept(t *testing.T) {
	first := file("first", 0o644, "")
	for _, c := range []struct {
		entry    item
		obstacle string
	}{
		{file("data", 0o644, ""), `"data"`},
		{soft("data", "first"), `"data"`},
		{hard("data", "first"), `"data"`},
		{dir("file", 0o755), `"file"`},
		{file("data/rows/a", 0o644, ""), `"data/rows"`},
		{dir("link", 0o777), `"link"`},
		{file("link/rows", 0o644, ""), `"link"`},
	} {
		if c.obstacle == `"link"` && !native.HasSymlinks(t) {
			continue
		}
		f := usedFolder(t)
		want := listing(f)
		want["first"] = "-rw-r--r-- "
		wantInTheWay(t, extract(f, tarOf(first, c.entry)), c.obstacle)
		if diff := cmp.Diff(asListed(want), listing(f)) + cmp.Diff([]string{"first"}, f.Placed()); diff != "" {
			t.Errorf("%v: %s", c.entry, diff)
		}
	}
}

func TestAHardLinkCannotReachWhatWasThere(t *testing.T) {
	wantInvalid(t, extract(usedFolder(t), tarOf(hard("a", "data/rows"))), "not an earlier file")
}
