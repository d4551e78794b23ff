package fetch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

const artifactURI = "oci://acct.azurecr.io/hooks:1"

// shelf is a registry with one artifact, each of whose files holds its own title twice.
type shelf struct {
	titles  []string
	asked   []string
	cutOff  bool // the next answer
	corrupt bool
}

func layerSum(title string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(title+title))) }

func (s *shelf) Files(context.Context, trust.Image) (layers []Layer, _ error) {
	s.asked = append(s.asked, "manifest")
	for _, title := range s.titles {
		layers = append(layers, Layer{Title: title, SHA256: layerSum(title), Size: int64(2 * len(title))})
	}
	return layers, nil
}

func (s *shelf) Blob(_ context.Context, _ trust.Image, sum, byteRange string) (*http.Response, error) {
	var offset int
	_, _ = fmt.Sscanf(byteRange, "bytes=%d-", &offset)
	for _, title := range s.titles {
		if layerSum(title) != sum {
			continue
		}
		s.asked = append(s.asked, fmt.Sprintf("%s from %d", title, offset))
		var body io.Reader = strings.NewReader((title + title)[offset:])
		if s.corrupt {
			body = strings.NewReader(strings.ToUpper(title + title))
		} else if s.cutOff {
			s.cutOff, body = false, io.MultiReader(strings.NewReader(title), iotest.ErrReader(web.Broken{Cause: io.ErrUnexpectedEOF}))
		}
		size := 2 * len(title)
		return &http.Response{
			StatusCode: http.StatusPartialContent, ContentLength: int64(size - offset), Body: io.NopCloser(body),
			Header: http.Header{"Content-Range": {fmt.Sprintf("bytes %d-%d/%d", offset, size-1, size)}},
		}, nil
	}
	return nil, os.ErrNotExist
}

// unpack takes an entry all the way into a folder, and returns the names there.
func (b *bed) unpack(s *shelf, entry settings.File, recheck bool) (names []string, err error) {
	b.settings.TrustedSources = nil
	f, dir := b.fetcher(), must(os.OpenRoot(b.TempDir()))
	defer dir.Close()
	f.config.Registry = s
	files, err := f.Expand(b.Context(), entry, recheck, b.report)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if err := f.Ensure(b.Context(), file, file.SHA256, b.report); err != nil {
			return nil, err
		}
		if _, err := f.Place(file, file.SHA256, dir, nil); err != nil {
			return nil, err
		}
		names = append(names, file.Name+"="+string(must(dir.ReadFile(file.Name))))
	}
	return names, f.Prune([]settings.File{entry})
}

func TestAnArtifactsFilesAreNamedByTitleOrPickedByNameOrHash(t *testing.T) {
	for _, c := range []struct {
		titles    []string
		name, sum string
		want      string
	}{
		{[]string{"a"}, "", "", "a=aa"},
		{[]string{"../a"}, "mine", "", "mine=../a../a"},
		{[]string{""}, "", "", "hooks="},
		{[]string{"a", "", "./x/y/b"}, "", "", "a=aa x/y/b=./x/y/b./x/y/b"},
		{[]string{"x/a", "a"}, "a", "", "a=aa"},
		{[]string{"x/a", "b"}, "a", "", "a=x/ax/a"},
		{[]string{"a", "b"}, "", layerSum("b"), "b=bb"},
	} {
		got, err := newBed(t).unpack(&shelf{titles: c.titles}, settings.File{URI: artifactURI, Name: c.name, SHA256: c.sum}, true)
		if strings.Join(got, " ") != c.want || err != nil {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestAnArtifactThatIsNotAsWantedIsRefused(t *testing.T) {
	for _, c := range []struct {
		shelf  shelf
		entry  settings.File
		code   failure.Code
		phrase string
	}{
		{shelf{titles: []string{"a", "../b"}}, settings.File{}, failure.ImageInvalid, "not a path inside"},
		{shelf{titles: []string{"/etc/a"}}, settings.File{}, failure.ImageInvalid, "not a path inside"},
		{shelf{titles: []string{"a/.."}}, settings.File{}, failure.ImageInvalid, "not a path inside"},
		{shelf{titles: []string{"", ""}}, settings.File{}, failure.ImageInvalid, "holds no files"},
		{shelf{titles: []string{"a"}, corrupt: true}, settings.File{}, failure.ImageInvalid, "is corrupt"},
		{shelf{titles: []string{"a", "b"}}, settings.File{Name: "c"}, failure.FileNotFound, `it holds "a", "b"`},
		{shelf{titles: []string{"x/a", "y/a"}}, settings.File{Name: "a"}, failure.FileNotFound, "2 files named"},
		{shelf{titles: []string{"a", "b"}}, settings.File{Name: "a", SHA256: layerSum("b")}, failure.HashMismatch, layerSum("a")},
		{shelf{titles: []string{"a"}}, settings.File{URI: "oci://r.example/hooks:1"}, failure.UntrustedSource, "r.example"},
	} {
		if c.entry.URI == "" {
			c.entry.URI = artifactURI
		}
		b := newBed(t)
		_, err := b.unpack(&c.shelf, c.entry, true)
		b.wantFailure(err, c.code, c.phrase)
	}
}

func TestAnArtifactCostsOnlyWhatMayHaveChanged(t *testing.T) {
	b, s, entry := newBed(t), &shelf{titles: []string{"a", "b"}, cutOff: true}, settings.File{URI: artifactURI}
	costs := func(entry settings.File, recheck bool, requests ...string) {
		t.Helper()
		s.asked = nil
		must(b.unpack(s, entry, recheck))
		want(t, s.asked, requests...)
	}
	costs(entry, true, "manifest", "a from 0", "a from 1", "b from 0")
	costs(entry, false)
	costs(entry, true, "manifest")
	s.titles[1] = "c"
	costs(entry, true, "manifest", "c from 0")
	pinned := settings.File{URI: artifactURI, SHA256: layerSum("a")}
	costs(pinned, true, "manifest") // for a listing of its own
	costs(pinned, true)
	if _, err := os.Stat(b.cached(layerSum("b"))); err == nil {
		t.Error("the file that the tag has left behind is still cached")
	}
}

func TestAListOfStepsIsReadFromAnArtifactsOneFile(t *testing.T) {
	b := newBed(t)
	b.settings.TrustedSources = nil
	f := b.fetcher()
	f.config.Registry = &shelf{titles: []string{"a", "b"}}
	want(t, []string{string(must(f.Read(t.Context(), settings.File{URI: artifactURI, Name: "b"}, nil)))}, "bb")
	_, err := f.Read(t.Context(), settings.File{URI: artifactURI}, nil)
	b.wantFailure(err, failure.SettingsInvalid, "holds 2 files")
}
