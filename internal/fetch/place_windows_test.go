package fetch

import (
	"os"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/archive"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/settings"
)

func TestADownloadKeepsItsBytesAndIsNotReadOnly(t *testing.T) {
	for name, text := range map[string]string{"a.sh": "\ufeffa\r\n", "scripts/a.txt": "#!\r\n", "a.py": "a\x00b\x00"} {
		for _, customScript := range []bool{false, true} {
			b, root := newBed(t), newRoot(t)
			if customScript {
				b.useCustomScript()
			}
			check(b.place(root, settings.File{Name: name}, text, nil))
			want(t, []string{describe(root, name)}, "-rw-rw-rw- "+text)
		}
	}
}

func TestALargeFileIsCopiedAndHashedAtEachUse(t *testing.T) {
	b, root := newBed(t), newRoot(t)
	check(b.place(root, settings.File{Name: "a"}, bulky, nil))
	cached := b.cached(digestOf(bulky))
	before := must(os.Stat(cached))
	if os.SameFile(before, must(root.Stat("a"))) {
		t.Error("the step has the cache's own file")
	}
	if !b.fetcher().cache.intact(t.Context(), digestOf(bulky)) || !os.SameFile(before, must(os.Stat(cached))) {
		t.Error("intact content was not taken as it is")
	}
	check(os.WriteFile(cached, []byte(strings.Repeat("x", len(bulky))), 0o600))
	check(os.Chtimes(cached, before.ModTime(), before.ModTime()))
	if b.fetcher().cache.intact(t.Context(), digestOf(bulky)) {
		t.Error("an edit that kept the size and the time was missed")
	}
}

func TestNoFileIsPlacedUnderANameThatWindowsWouldChange(t *testing.T) {
	b, root := newBed(t), newRoot(t)
	for _, name := range []string{`a\b`, "a:stream", "a.", "nul.txt"} {
		if b.place(root, settings.File{Name: name}, "hello", nil) == nil {
			t.Errorf("placed %q", name)
		}
	}
	for cause, layers := range map[string][]Layer{
		"not a path inside":   {{Title: "a."}},
		"one file on Windows": {{Title: "bin/a"}, {Title: "Bin/A"}},
	} {
		_, err := pick(settings.Windows, settings.File{}, trust.Image{Host: "r.test", Repository: "a"}, layers)
		if !failure.Has(err, failure.ImageInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestNoFileIsPlacedForAnotherUser(t *testing.T) {
	b, root := newBed(t), newRoot(t)
	err := b.place(root, settings.File{Name: "a"}, "hello", &archive.Owner{UID: 1})
	if _, absent := root.Stat("a"); err == nil || absent == nil {
		t.Errorf("got %v, and for the file %v", err, absent)
	}
}
