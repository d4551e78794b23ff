package fetch

import (
	"archive/zip"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/archive"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// bulky is large enough to be linked, and comes in one request.
var bulky = noise(3, sealedSize)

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

func TestAnArchiveIsExtractedInsteadOfCopied(t *testing.T) {
	var packed strings.Builder
	w := zip.NewWriter(&packed)
	must(io.WriteString(must(w.Create("bin/a.sh")), "a\r\n"))
	check(w.Close())

	b, root, file := newBed(t), newRoot(t), settings.File{Name: "bundle", Extract: true}
	check(b.place(root, file, packed.String(), nil))
	if _, err := root.Lstat("bundle"); err == nil || describe(root, "bin/a.sh") != native.Pick("-rwxr-xr-x a\n", "-rw-rw-rw- a\r\n") {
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
	want(t, []string{describe(root, "kept")}, native.Pick("-rw------- ", "-rw-rw-rw- "))
}

func TestPlaceNamesWhatItMadeAndLeavesWhatIsInTheWay(t *testing.T) {
	for _, text := range []string{"small", bulky} {
		b, root := newBed(t), newRoot(t)
		check(root.Mkdir("data", 0o700))
		check(root.WriteFile("data/rows", []byte("mine"), 0o600))
		obstacles := map[string]string{"data": "not empty", "data/rows/a": "is a file"}
		if native.HasSymlinks(t) {
			check(root.Symlink("data", "link"))
			obstacles["link/rows"] = "is a link"
		}
		check(b.place(root, settings.File{Name: "a"}, text, nil))
		check(root.Remove("a"))

		want(t, must(b.fetcher().Place(settings.File{Name: "a"}, digestOf(text), root, nil)), "a")
		want(t, must(b.fetcher().Place(settings.File{Name: "data/new/a"}, digestOf(text), root, nil)), "data/new", "data/new/a")
		for name, cause := range obstacles {
			placed, err := b.fetcher().Place(settings.File{Name: name}, digestOf(text), root, nil)
			b.wantFailure(err, failure.CannotStart, cause)
			want(t, placed)
		}
		want(t, []string{describe(root, "data/rows")}, native.Pick("-rw------- mine", "-rw-rw-rw- mine"))
	}
}
