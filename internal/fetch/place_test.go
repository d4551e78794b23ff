//go:build unix

package fetch

import (
	"archive/zip"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/afterboot/afterboot/internal/archive"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

func newRoot(t *testing.T) *os.Root {
	root := must(os.OpenRoot(t.TempDir()))
	t.Cleanup(func() { root.Close() })
	return root
}

// place downloads text and places it as the file.
func (b *bed) place(root *os.Root, file settings.File, text string, owner *archive.Owner) error {
	b.web.answer(content(text))
	file.URI = b.web.URL + "/a"
	b.wantContent(pinned(file, text), text)
	_, err := b.fetcher().Place(file, digestOf(text), root, owner)
	return err
}

func describe(root *os.Root, name string) string {
	return fmt.Sprintf("%v %s", must(root.Lstat(name)).Mode(), must(root.ReadFile(name)))
}

func TestScriptsLoseBOMAndCRLFAndTheModeIsExact(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	const dos = "\ufeffa\r\n"
	for _, c := range []struct {
		customScript, skip bool
		name, text, want   string
	}{
		{false, false, "a.SH", dos, "-rwxr-xr-x a\n"},
		{false, false, "a.bash", dos, "-rwxr-xr-x a\n"},
		{false, false, "a.txt", dos, "-rwxr-xr-x " + dos},
		{false, false, "a", "\xff\xfe#\x00!\x00\r\x00\n\x00", "-rwxr-xr-x #!\n"},
		{false, false, "a.sh", "#!\r\n\x00", "-rwxr-xr-x #!\r\n\x00"},
		{false, false, "a.py", "", "-rwxr-xr-x "},
		{true, false, "a.txt", dos, "-r-x------ a\n"},
		{true, false, "a.bash", dos, "-r-x------ " + dos},
		{true, true, "a.sh", dos, "-r-x------ " + dos},
	} {
		b, root := newBed(t), newRoot(t)
		if b.settings.SkipDos2Unix = c.skip; c.customScript {
			b.useCustomScript()
		}
		check(b.place(root, settings.File{Name: c.name}, c.text, nil))
		if got := describe(root, c.name); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestTheFoldersInAnArtifactsTitleHaveExactModesAndTheOwner(t *testing.T) {
	self := archive.Owner{UID: os.Getuid(), GID: os.Getgid()}
	user := self
	if self.UID == 0 {
		user = archive.Owner{UID: 1234, GID: 5678}
	}
	defer syscall.Umask(syscall.Umask(0))
	for _, umask := range []int{0, 0o027, 0o077} {
		for owner, wanted := range map[*archive.Owner]archive.Owner{nil: self, &user: user} {
			b, root := newBed(t), newRoot(t)
			syscall.Umask(umask)
			check(b.place(root, settings.File{Name: "x/y/a"}, "hello", owner))
			for name, mode := range map[string]string{"x": "drwxr-xr-x", "x/y": "drwxr-xr-x", "x/y/a": "-rwxr-xr-x"} {
				info := must(root.Stat(name))
				if stat := info.Sys().(*syscall.Stat_t); info.Mode().String() != mode || (archive.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}) != wanted {
					t.Errorf("under umask %03o, %s is %v and belongs to %d:%d, not %v", umask, name, info.Mode(), stat.Uid, stat.Gid, wanted)
				}
			}
		}
	}
}

func TestAPlacedFileReplacesALinkAndIsTheOwnersOwnCopy(t *testing.T) {
	b, root := newBed(t), newRoot(t)
	check(root.WriteFile("target", []byte("safe"), 0o600))
	check(root.Symlink("target", "a"))
	owner := archive.Owner{UID: os.Getuid(), GID: os.Getgid()}
	if owner.UID == 0 {
		owner = archive.Owner{UID: 1234, GID: 5678}
	}
	check(b.place(root, settings.File{Name: "a"}, "hello", &owner))
	want(t, []string{describe(root, "a"), describe(root, "target")}, "-rwxr-xr-x hello", "-rw------- safe")
	stat := must(root.Stat("a")).Sys().(*syscall.Stat_t)
	want(t, []int{int(stat.Uid), int(stat.Gid)}, owner.UID, owner.GID)

	check(root.WriteFile("a", []byte("edited"), 0o600))
	if got := must(os.ReadFile(b.cached(digestOf("hello")))); string(got) != "hello" {
		t.Errorf("the cache holds %q", got)
	}
}

func TestAnArchiveIsExtractedInsteadOfCopied(t *testing.T) {
	var packed strings.Builder
	w := zip.NewWriter(&packed)
	must(io.WriteString(must(w.Create("bin/a.sh")), "a\r\n"))
	check(w.Close())

	b, root, file := newBed(t), newRoot(t), settings.File{Name: "bundle", Extract: true}
	check(b.place(root, file, packed.String(), nil))
	if _, err := root.Lstat("bundle"); err == nil || describe(root, "bin/a.sh") != "-rwxr-xr-x a\n" {
		t.Errorf("got %q, and %v for the archive itself", describe(root, "bin/a.sh"), err)
	}
	b.wantFailure(b.place(root, file, "text", nil), failure.ArchiveInvalid, "bundle")
}

func TestPlaceRefusesABadNameOrDigest(t *testing.T) {
	b, root := newBed(t), newRoot(t)
	check(root.WriteFile("kept", nil, 0o600))
	for _, name := range []string{"", ".", "..", "../a"} {
		if b.place(root, settings.File{Name: name}, "hello", nil) == nil {
			t.Errorf("placed %q", name)
		}
	}
	for _, digest := range []string{digestOf("absent"), "/../" + contentName(digestOf("hello"))} {
		if _, err := b.fetcher().Place(settings.File{Name: "kept"}, digest, root, nil); err == nil {
			t.Errorf("placed %q", digest)
		}
	}
	want(t, []string{describe(root, "kept")}, "-rw------- ")
}

func TestPlaceNamesWhatItMadeAndLeavesWhatIsInTheWay(t *testing.T) {
	for _, text := range []string{"small", bulky} {
		b, root := newBed(t), newRoot(t)
		check(root.Mkdir("data", 0o700))
		check(root.WriteFile("data/rows", []byte("mine"), 0o600))
		check(root.Symlink("data", "link"))
		check(b.place(root, settings.File{Name: "a"}, text, nil))
		check(root.Remove("a"))

		want(t, must(b.fetcher().Place(settings.File{Name: "a"}, digestOf(text), root, nil)), "a")
		want(t, must(b.fetcher().Place(settings.File{Name: "data/new/a"}, digestOf(text), root, nil)), "data/new", "data/new/a")
		for name, cause := range map[string]string{"data": "not empty", "data/rows/a": "is a file", "link/rows": "is a link"} {
			placed, err := b.fetcher().Place(settings.File{Name: name}, digestOf(text), root, nil)
			b.wantFailure(err, failure.CannotStart, cause)
			want(t, placed)
		}
		want(t, []string{describe(root, "data/rows")}, "-rw------- mine")
	}
}
