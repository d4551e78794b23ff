package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/failure"
)

var modified = time.Date(2020, 2, 3, 4, 5, 6, 0, time.UTC)

// item is an entry of a test archive. The text of a link is its target.
type item struct {
	flag byte
	name string
	mode int64
	text string
}

func file(name string, mode int64, text string) item { return item{tar.TypeReg, name, mode, text} }
func dir(name string, mode int64) item               { return item{tar.TypeDir, name, mode, ""} }
func soft(name, target string) item                  { return item{tar.TypeSymlink, name, 0o777, target} }
func hard(name, target string) item                  { return item{tar.TypeLink, name, 0o644, target} }

func (i item) header() *tar.Header {
	h := &tar.Header{Typeflag: i.flag, Name: i.name, Mode: i.mode, ModTime: modified, Uid: 4321, Linkname: i.text}
	if i.flag == tar.TypeReg {
		h.Size, h.Linkname = int64(len(i.text)), ""
	}
	return h
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func tarOf(items ...item) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, i := range items {
		check(w.WriteHeader(i.header()))
		if i.flag == tar.TypeReg {
			must(io.WriteString(w, i.text))
		}
	}
	check(w.Close())
	return out.Bytes()
}

func gzipOf(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(w.Write(data))
	check(w.Close())
	return out.Bytes()
}

func zipWith(adjust func(*zip.FileHeader, item), items ...item) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, i := range items {
		h := &zip.FileHeader{Name: i.name, Modified: modified}
		adjust(h, i)
		must(io.WriteString(must(w.CreateHeader(h)), i.text))
	}
	check(w.Close())
	return out.Bytes()
}

func zipOf(items ...item) []byte {
	return zipWith(func(h *zip.FileHeader, i item) { h.SetMode(i.header().FileInfo().Mode()) }, items...)
}

func windowsZipOf(items ...item) []byte { return zipWith(func(*zip.FileHeader, item) {}, items...) }

var formats = map[string]func(...item) []byte{
	"tar":    tarOf,
	"tar.gz": func(items ...item) []byte { return gzipOf(tarOf(items...)) },
	"zip":    zipOf,
}

// newFolder returns an empty folder whose parent belongs to the test as well.
func newFolder(t testing.TB) *Folder {
	path := filepath.Join(t.TempDir(), "folder")
	check(os.Mkdir(path, 0o700))
	root := must(os.OpenRoot(path))
	t.Cleanup(func() {
		_ = fs.WalkDir(root.FS(), ".", func(name string, d fs.DirEntry, _ error) error {
			if d.IsDir() {
				return root.Chmod(name, 0o700) // so that an ordinary user can remove it
			}
			return nil
		})
		root.Close()
	})
	return &Folder{Root: root}
}

func extract(f *Folder, data []byte) error {
	f.placed = nil // each archive has a Folder of its own
	return f.Extract("bundle", bytes.NewReader(data), int64(len(data)))
}

// listing describes everything in the folder, by name.
func listing(f *Folder) map[string]string {
	all := map[string]string{}
	check(fs.WalkDir(f.Root.FS(), ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
		case d.IsDir():
			all[name] = must(d.Info()).Mode().String()
		case d.Type() == fs.ModeSymlink:
			all[name] = "-> " + filepath.ToSlash(must(f.Root.Readlink(name)))
		default:
			all[name] = fmt.Sprintf("%v %s", must(d.Info()).Mode(), must(f.Root.ReadFile(name)))
		}
		return err
	}))
	return asListed(all)
}

// asListed leaves the permissions out of a listing on Windows.
func asListed(all map[string]string) map[string]string {
	listed := maps.Clone(all)
	for name, text := range all {
		if native.IsWindows {
			listed[name] = permissions.ReplaceAllString(text, "$1")
		}
	}
	return listed
}

var permissions = regexp.MustCompile(`^([d-])[rwx-]{9}`)

// withoutLinksUnderWine leaves out the symbolic links, where none can be made.
func withoutLinksUnderWine(t testing.TB, items ...item) []item {
	if native.HasSymlinks(t) {
		return items
	}
	return slices.DeleteFunc(items, func(i item) bool { return i.flag == tar.TypeSymlink })
}

func wantInvalid(t *testing.T, err error, cause string) {
	t.Helper()
	f, ok := errors.AsType[*failure.Error](err)
	if !ok || f.Code != failure.ArchiveInvalid || !strings.Contains(f.Cause, cause) || !strings.Contains(f.Cause, "bundle") {
		t.Errorf("got %v, want ArchiveInvalid with %q", err, cause)
	}
}
