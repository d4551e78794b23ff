package extract_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/step/pull/extract"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// archive makes a layer from words: dir/, file=content, symlink->target, hardlink=>target or pipe|.
// Each may end in :MODE or :MODE:UID.
func archive(words string) []byte {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for word := range strings.FieldsSeq(words) {
		parts := append(strings.Split(word, ":"), "", "")
		h, content := &tar.Header{Name: parts[0], Typeflag: tar.TypeDir, Mode: 0o755}, ""
		if name, target, ok := strings.Cut(h.Name, "->"); ok {
			h.Typeflag, h.Name, h.Linkname = tar.TypeSymlink, name, target
		} else if name, target, ok := strings.Cut(h.Name, "=>"); ok {
			h.Typeflag, h.Name, h.Linkname = tar.TypeLink, name, target
		} else if name, text, ok := strings.Cut(h.Name, "="); ok {
			h.Typeflag, h.Name, h.Size, content = tar.TypeReg, name, int64(len(text)), text
		} else if name, ok := strings.CutSuffix(h.Name, "|"); ok {
			h.Typeflag, h.Name = tar.TypeFifo, name
		}
		if parts[1] != "" {
			h.Mode = must(strconv.ParseInt(parts[1], 8, 32))
			h.Uid, _ = strconv.Atoi(parts[2])
		}
		check(w.WriteHeader(h))
		must(w.Write([]byte(content)))
	}
	check(w.Close())
	return data.Bytes()
}

func open(t testing.TB, layers ...[]byte) (*extract.Image, error) {
	return openAs(t, extract.Plain, layers...)
}

func openAs(t testing.TB, layout extract.Layout, layers ...[]byte) (*extract.Image, error) {
	dir := t.TempDir()
	var files []string
	for i, layer := range layers {
		files = append(files, filepath.Join(dir, strconv.Itoa(i)))
		check(os.WriteFile(files[i], layer, 0o600))
	}
	return extract.Open(t.Context(), files, layout)
}

// stage takes layers with ";" between them, and pairs of paths.
func stage(t *testing.T, batch *extract.Batch, layers string, pairs ...string) (leftOut []string, err error) {
	var archives [][]byte
	for layer := range strings.SplitSeq(layers, ";") {
		archives = append(archives, archive(layer))
	}
	image := must(open(t, archives...))
	var selections []*extract.Selection
	for ; len(pairs) > 0; pairs = pairs[2:] {
		selection, err := image.Select(t.Context(), pairs[0], pairs[1])
		if err != nil {
			return nil, err
		}
		selections, leftOut = append(selections, selection), append(leftOut, selection.LeftOut...)
	}
	return leftOut, batch.Stage(t.Context(), image, selections)
}

func run(t *testing.T, layers string, pairs ...string) (leftOut []string, err error) {
	var batch extract.Batch
	defer batch.Close()
	if leftOut, err = stage(t, &batch, layers, pairs...); err != nil {
		return nil, err
	}
	return leftOut, batch.Commit()
}

// describe lists a folder in archive's words, with each mode that is not 755.
func describe(dir string) string {
	var words []string
	check(fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		mode, word := must(d.Info()).Mode(), name+"/"
		if mode.IsRegular() {
			word = name + "=" + string(must(os.ReadFile(filepath.Join(dir, name))))
		}
		switch {
		case mode&fs.ModeSymlink != 0:
			word = name + "->" + must(os.Readlink(filepath.Join(dir, name)))
		case native.IsWindows && mode&0o200 != 0: // which has no modes, but for a read-only file
		case mode&fs.ModeSetuid != 0:
			word += fmt.Sprintf(":4%o", mode.Perm())
		case mode.Perm() != 0o755:
			word += fmt.Sprintf(":%o", mode.Perm())
		}
		words = append(words, word)
		return nil
	}))
	return strings.Join(words, " ")
}

var modes = regexp.MustCompile(`:\d+`)

// onHost takes the modes out of a description for Windows.
func onHost(words string) string { return native.Pick(words, modes.ReplaceAllString(words, "")) }

// noLinks is why a test skips that lays out the host's links by extracting them.
const noLinks = "no link is extracted on Windows"

func TestAPathHoldsWhatAContainerWouldSee(t *testing.T) {
	for name, c := range map[string]struct{ layers, from, want string }{
		"a later layer wins":                  {"a=1 ; ./a=2 ; b=3", "/a", "out=2"},
		"a later entry wins":                  {"a=1 a=2", "/a", "out=2"},
		"a whiteout hides a file":             {"d/a=1 d/b=2 ; d/.wh.a=", "/d", "out/ out/b=2"},
		"a whiteout hides a folder":           {"d/e/a=1 ; .wh.d=", "/d/e/a", ""},
		"a whiteout spares its own layer":     {"d/e/a=1 ; d/e/b=2 d/.wh.e=", "/d", "out/ out/e/ out/e/b=2"},
		"a file comes back":                   {"a=1 ; .wh.a= ; a=3", "/a", "out=3"},
		"an opaque folder hides lower layers": {"d/a=1 d/e/b=2 ; d/e/c=3 d/.wh..wh..opq= d/f=4", "/d", "out/ out/e/ out/e/c=3 out/f=4"},
		"an opaque folder above":              {"d/e/a=1 ; d/.wh..wh..opq=", "/d/e/a", ""},
		"a file replaces a folder":            {"d/a=1 ; d=2 ; d/b=3", "/d", "out/ out/b=3"},
		"a folder keeps its content":          {"d/a=1 ; d/:750", "/d", "out/:750 out/a=1"},
		"modes are kept":                      {"d/a=1:640 d/b=2:4755 d/e/:700", "/d", "out/ out/a=1:640 out/b=2:4755 out/e/:700"},
		"another user's setuid is not root's": {"a=1:4755:1000", "/a", "out=1"},
		"links are followed":                  {"bin->usr/bin usr/bin/k->../../opt/k opt/k->/hyperkube hyperkube=1 ; hyperkube=2", "/bin/k", "out=2"},
		"up from a link is up from its end":   {"l->x/y x/y/ x/a=1 a=2 k->l/../a", "/k", "out=1"},
		"a link cannot climb out":             {"k->../../../etc/passwd etc/passwd=1", "/k", "out=1"},
		"a link never means the host's file":  {"k->/etc/passwd", "/k", ""},
		"a loop leads nowhere":                {"a->b b->a", "/a", ""},
		"a file is no folder":                 {"a=1 b=2 k->a/../b", "/k", ""},
		"a pipe is no file":                   {"a|", "/a", ""},
		"a hard link keeps what it was":       {"h=1 i=>h k=>./i ; h=2 .wh.i=", "/k", "out=1"},
		"a hard link to a lower layer":        {"h=1 ; d/a=>h d/b=>d/a", "/d", "out/ out/a=1 out/b=1"},
		"a hard link to itself":               {"a=>a", "/a", ""},
		"links in a folder stay in it":        {"d/a=1 d/e/b->/d/a d/c->../d/e", "/d", native.Pick("out/ out/a=1 out/c->e out/e/ out/e/b->../a", "out/ out/a=1 out/e/ out/e/b=1")},
		"a link out of a folder is a copy":    {"x=1:600 d/a->/x d/b->../x", "/d", "out/ out/a=1:600 out/b=1:600"},
		"the whole image":                     {"./ a=1 d/b->/a", "/", "out/ out/a=1 out/d/ out/d/b" + native.Pick("->../a", "=1")},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			_, err := run(t, c.layers, c.from, filepath.Join(dir, "out"))
			if got := describe(dir); got != onHost(c.want) || errors.Is(err, extract.ErrAbsent) != (c.want == "") {
				t.Errorf("got %q and %v, want %q", got, err, c.want)
			}
		})
	}
}

func TestWhatCannotBeCopiedIsNamed(t *testing.T) {
	dir := t.TempDir()
	leftOut := must(run(t, "d/a=1 d/b->/nothing d/c->/e d/p| e/", "/d", dir))
	want := []string{
		`"/d/b", a link to nothing in the image`,
		`"/d/c", a link to a folder outside the one that is extracted`,
		`"/d/p", a device, a pipe or a hard link to nothing`,
	}
	if d := cmp.Diff(want, leftOut); d != "" || describe(dir) != "a=1" {
		t.Error(d, describe(dir))
	}
}

func TestLayersMayBePlainGzipOrZstd(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	must(w.Write(archive("d/b=2")))
	check(w.Close())
	image, dir := must(open(t, archive("d/a=1"), zipped.Bytes(), must(zstd.NewWriter(nil)).EncodeAll(archive("d/c=3"), nil), nil)), t.TempDir()
	var batch extract.Batch
	defer batch.Close()
	check(batch.Stage(t.Context(), image, []*extract.Selection{must(image.Select(t.Context(), "/d", dir))}))
	check(batch.Commit())
	if got := describe(dir); got != "a=1 b=2 c=3" {
		t.Error(got)
	}
	for _, layer := range [][]byte{[]byte("not a tar"), zipped.Bytes()[:30], archive("a=" + strings.Repeat("x", 600))[:700]} {
		if _, err := open(t, layer); !errors.Is(err, extract.ErrDamaged) {
			t.Errorf("%.20q: %v", layer, err)
		}
	}
}

func TestAFolderIsMergedIntoTheHostsOwn(t *testing.T) {
	dir := t.TempDir()
	must(run(t, "real/:750 real/a=old real/b=ours real/c->b link->real", "/", dir))
	must(run(t, "d/:700 d/a=new d/c=file x=>d/a", "/d", filepath.Join(dir, native.Pick("link", "REAL")), "/x", filepath.Join(dir, "new/x")))
	if got, want := describe(dir), native.Pick("link->real ", "")+onHost("new/ new/x=new real/:750 real/a=new real/b=ours real/c=file"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFailureLeavesTheHostAsItWas(t *testing.T) {
	before := "a=old folder/ " + native.Pick("link->folder ", "") + "z=old"
	for layers, want := range map[string]string{
		"a=new e/f=new folder=new": "folder is a folder on the host",
		"a=new e/f=new z/y=new":    "z is a folder in the image",
		"a=new link=new":           "link is a link to a folder on the host",
		"a=new link/y=new":         "link is a folder in the image",
	} {
		t.Run(want, func(t *testing.T) {
			if strings.Contains(layers, "link") {
				native.NeedsLinux(t, noLinks)
			}
			dir := t.TempDir()
			must(run(t, before, "/", dir))
			if _, err := run(t, layers, "/", dir); err == nil || !strings.Contains(err.Error(), want) || describe(dir) != before {
				t.Errorf("%s: got %v and %q", layers, err, describe(dir))
			}
		})
	}
}

func TestTheHostsLinksAreNeitherReplacedNorConfused(t *testing.T) {
	native.NeedsLinux(t, noLinks)
	const before = "sbin->usr/sbin usr/ usr/sbin/ usr/sbin/k=old"
	for want, destinations := range map[string][]string{"is a folder on the host": {"sbin"}, "are one place": {"sbin/k", "usr/sbin/k"}} {
		dir := t.TempDir()
		must(run(t, before, "/", dir))
		var pairs []string
		for _, to := range destinations {
			pairs = append(pairs, "/k", filepath.Join(dir, to))
		}
		if _, err := run(t, "k=new", pairs...); err == nil || !strings.Contains(err.Error(), want) || describe(dir) != before {
			t.Errorf("%v: got %v and %q", destinations, err, describe(dir))
		}
	}
}

func TestNothingIsReplacedBeforeCommitAndACrashLeavesNothingForGood(t *testing.T) {
	dir := t.TempDir()
	must(run(t, "a=old", "/", dir))
	var crashed extract.Batch
	defer crashed.Close()
	must(stage(t, &crashed, "a=new l->a", "/", dir))
	if got := describe(dir); !strings.HasSuffix(got, " a=old") {
		t.Errorf("before Commit: %q", got)
	}
	must(run(t, "a=new l->a", "/", dir))
	if got := describe(dir); got != native.Pick("a=new l->a", "a=new l=new") {
		t.Errorf("after the next attempt: %q", got)
	}
}

func TestNoImageWritesOrPointsOutsideItsDestination(t *testing.T) {
	check(flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(r *rapid.T) {
		dir := t.TempDir()
		out := filepath.Join(dir, "out")
		must(run(t, "out/ a/ b=ours", "/", dir))
		path := rapid.Custom(func(r *rapid.T) string {
			return rapid.SampledFrom([]string{"", "d/", "d/", "/", "../", strings.TrimPrefix(dir, filepath.VolumeName(dir)) + "/"}).Draw(r, "start") +
				strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "d", "..", ".wh.a", ".wh...", ".wh..wh..opq"}), 1, 3).Draw(r, "segments"), "/")
		})
		word := rapid.Custom(func(r *rapid.T) string {
			name, target := path.Draw(r, "name"), path.Draw(r, "target")
			return rapid.SampledFrom([]string{";", name + "/", name + "=x", name + "->" + target, name + "=>" + target}).Draw(r, "word")
		})
		for range 2 { // the second meets the links of the first
			_, _ = run(t, "d/a/ "+strings.Join(rapid.SliceOfN(word, 3, 12).Draw(r, "words"), " ")+" d/z=x", "/d", out) // it may refuse
		}
		for word := range strings.FieldsSeq(describe(dir)) {
			if !strings.HasPrefix(word, "out/") && word != "a/" && word != "b=ours" {
				r.Fatalf("%s is outside", word)
			}
			if name, target, isLink := strings.Cut(word, "->"); isLink && (filepath.IsAbs(target) || !strings.HasPrefix(filepath.Join(name, "..", target)+"/", "out/")) {
				r.Fatalf("%s leads outside", word)
			}
		}
	})
}

func TestAFileGoesIntoADestinationThatEndsInASlash(t *testing.T) {
	dir := t.TempDir()
	must(run(t, "real/ link->real", "/", dir))
	folder := dir + native.Pick("/link/", "/real/")
	must(run(t, "a=1 k->a d/b=2", "/a", folder, "/k", folder, "/a", dir+"/new/", "/d", dir+"/tree/"))
	if got, want := describe(dir), native.Pick("link->real ", "")+"new/ new/a=1 real/ real/a=1 real/k=1 tree/ tree/b=2"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

var belowDIR = regexp.MustCompile(`DIR/[\w/]+`)

// inFolder spells each path that starts with DIR as the host does.
func inFolder(text, dir string) string {
	return belowDIR.ReplaceAllStringFunc(text, func(path string) string { return filepath.Join(dir, path[len("DIR"):]) })
}

func TestAConflictIsFoundBeforeAnythingIsWritten(t *testing.T) {
	before := "file=old " + native.Pick("link->real ", "") + "real/ real/a=old"
	// On Windows it is a name in another case that leads to the same place.
	aliased := strings.NewReplacer("link", native.Pick("link", "Real")).Replace
	image := must(open(t, archive(aliased("a=new d/a=new e/link=new f/link/a=new"))))
	for pairs, want := range map[string]string{
		"/a link":                 "End the destination with /",
		"/a real":                 "End the destination with /",
		"/e .":                    "Remove DIR/link",
		"/f .":                    "Remove DIR/link",
		"/a file/":                "Remove DIR/file",
		"/d file":                 "Remove DIR/file",
		"/a link/a /d/a real/a":   "DIR/link/a and DIR/real/a are one place",
		"/a link/n/a /a real/n/a": "are one place",
		"/a link/ /d real":        "are one place",
		"/a link/n /a real/n/a":   "are one place",
		"/d link/n /a real/n":     "are one place",
	} {
		if pairs == "/f ." && native.IsWindows {
			continue // two folders are merged
		}
		dir := t.TempDir()
		must(run(t, before, "/", dir))
		var selections []*extract.Selection
		for words := strings.Fields(aliased(pairs)); len(words) > 0; words = words[2:] {
			selections = append(selections, must(image.Select(t.Context(), words[0], dir+"/"+words[1])))
		}
		var batch extract.Batch
		var staged error
		for i := range selections { // as if each were of another image
			staged = errors.Join(staged, batch.Stage(t.Context(), image, selections[i:i+1]))
		}
		batch.Close()
		for _, err := range []error{extract.Check(selections), staged} {
			why, ok := errors.AsType[*failure.Error](err)
			if !ok || !strings.Contains(why.Cause+why.Advice, inFolder(aliased(want), dir)) || describe(dir) != before {
				t.Errorf("%s: got %v and %q, want %q", pairs, err, describe(dir), want)
			}
		}
	}
}

func TestALinkToAFolderMayBeReplacedByALink(t *testing.T) {
	native.NeedsLinux(t, noLinks)
	dir := t.TempDir()
	must(run(t, "v1/ lib->v1", "/", dir))
	must(run(t, "v2/ lib->v2", "/", dir))
	if got := describe(dir); got != "lib->v2 v1/ v2/" {
		t.Error(got)
	}
}

func TestAFailedCommitSaysWhatItReplaced(t *testing.T) {
	for blocked, want := range map[string]string{"a": "nothing was replaced", "c": "already replaced: DIR/a, DIR/b", "l": "DIR/j and 1 more"} {
		dir := t.TempDir()
		var batch extract.Batch
		must(stage(t, &batch, "a= b= c= d= e= f= g= h= i= j= k= l=", "/", dir))
		check(os.Mkdir(filepath.Join(dir, blocked), 0o700))
		if err := batch.Commit(); err == nil || !strings.HasSuffix(err.Error(), inFolder(want, dir)) {
			t.Errorf("got %v, want %q", err, want)
		}
		batch.Close()
	}
}
