package archive

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/failure"
)

func TestMain(m *testing.M) {
	check(flag.Set("rapid.seed", "1"))
	check(flag.Set("rapid.nofailfile", "true"))
	os.Exit(m.Run())
}

func TestLinksThatStayInsideAreKept(t *testing.T) {
	native.NeedsSymlinks(t)
	f := newFolder(t)
	wantListing(t, f, tarOf(
		soft("bin/tool", "../lib/../lib64/tool"), soft("lib64", "lib"), file("lib/tool", 0o755, "x"),
		hard("same", "./lib/tool"), hard("same", "same"), soft("here", "."), soft("later", "not/yet"), hard("lib32", "lib64"),
	), map[string]string{
		"bin": "drwxr-xr-x", "bin/tool": "-> ../lib/../lib64/tool", "lib64": "-> lib", "lib32": "-> lib",
		"lib": "drwxr-xr-x", "lib/tool": "-rwxr-xr-x x", "same": "-rwxr-xr-x x", "here": "-> .", "later": "-> not/yet",
	})
	if !os.SameFile(must(f.Root.Stat("same")), must(f.Root.Stat("bin/tool"))) {
		t.Error("the links lead to different files")
	}
}

func TestALinkMayLeadAnywhere(t *testing.T) {
	native.NeedsSymlinks(t)
	for _, build := range formats {
		wantListing(t, newFolder(t), build(soft("python", "/usr/bin/python3"), soft("up", "../../elsewhere")),
			map[string]string{"python": "-> /usr/bin/python3", "up": "-> ../../elsewhere"})
	}
}

func TestWhatWouldLeaveTheFolderIsRefused(t *testing.T) {
	for name, build := range map[string]func(outside string) []byte{
		"parent":             func(string) []byte { return tarOf(file("../x", 0o644, "")) },
		"parent after child": func(string) []byte { return zipOf(file("a/../../x", 0o644, "")) },
		"backslashes":        func(string) []byte { return windowsZipOf(file(`..\x`, 0, "")) },
		"absolute name": func(outside string) []byte {
			return tarOf(file(filepath.ToSlash(outside[len(filepath.VolumeName(outside)):])+"/x", 0o644, ""))
		},
		"hard link": func(string) []byte { return tarOf(hard("a", "../x")) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t)
			outside := filepath.Dir(f.Root.Name())
			wantInvalid(t, extract(f, build(outside)), "outside the folder")
			if names := must(os.ReadDir(outside)); len(names) != 1 {
				t.Errorf("beside the folder are %v", names)
			}
		})
	}
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	wantInvalid(t, extract(newFolder(t), tarOf(soft("a/up", ".."), soft("a/up/b", "../.."))), `under the link "a/up"`)

	native.NeedsSymlinks(t)
	f, outside := newFolder(t), newFolder(t)
	check(outside.Put("x", strings.NewReader("safe"), 0o644))
	check(f.Root.Symlink(outside.Root.Name(), "a"))
	check(f.Root.Symlink(filepath.Join(outside.Root.Name(), "x"), "b"))
	check(extract(f, tarOf(file("b", 0o600, "new"))))
	wantInvalid(t, extract(f, tarOf(soft("c", outside.Root.Name()), file("c/x", 0o600, "new"))), `under the link "c"`)
	wantInvalid(t, extract(f, tarOf(hard("d", "a/x"))), "not an earlier file")
	wantInTheWay(t, extract(f, tarOf(file("a/x", 0o600, "new"))), `"a"`)
	if got := string(must(outside.Root.ReadFile("x"))); got != "safe" {
		t.Errorf("the file outside is now %q", got)
	}
}

func TestNoArchiveWritesOutsideItsFolder(t *testing.T) {
	pathOf := func(segments ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(segments), 1, 3), func(s []string) string { return strings.Join(s, "/") })
	}
	items := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) item {
		name, target := pathOf("a", "b", "c").Draw(t, "name"), pathOf("..", ".", "a", "b").Draw(t, "target")
		return rapid.SampledFrom([]item{soft(name, target), file(name, 0o644, ""), dir(name, 0o755), hard(name, target)}).Draw(t, "item")
	}), 1, 5)
	rapid.Check(t, func(rt *rapid.T) {
		f := newFolder(t)
		for range 2 { // the second meets the links of the first
			err := extract(f, tarOf(withoutLinksUnderWine(t, items.Draw(rt, "items")...)...))
			if err != nil && !failure.Has(err, failure.ArchiveInvalid) && !failure.Has(err, failure.CannotStart) {
				rt.Fatal(err)
			}
		}
		if beside := must(os.ReadDir(filepath.Dir(f.Root.Name()))); len(beside) != 1 {
			rt.Fatalf("beside the folder are %v", beside)
		}
	})
}
