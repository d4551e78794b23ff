package archive

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/failure"
)

// wantContained extracts an archive, which must be blamed for any error, stay within its limits and touch nothing outside its folder.
func wantContained(t *testing.T, data []byte) {
	f, limit := newFolder(t), Size{1 << 16, 20, 1 << 16}
	top := must(filepath.EvalSymlinks(f.Root.Name()))
	err := f.extract("bundle", io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), limit)
	isWithoutLinks := errors.Is(err, errors.ErrUnsupported) && !native.HasSymlinks(t)
	if err != nil && !failure.Has(err, failure.ArchiveInvalid) && !isWithoutLinks {
		t.Errorf("the machine is blamed: %v", err)
	}
	if beside := must(os.ReadDir(filepath.Dir(top))); len(beside) != 1 {
		t.Errorf("beside the folder are %v", beside)
	}
	entries := -1 // the folder itself is not one
	check(filepath.WalkDir(top, func(name string, d fs.DirEntry, err error) error {
		if entries++; err != nil {
			return nil // an ordinary user is shut out of some modes
		}
		if info := must(d.Info()); info.Mode()&^(fs.ModePerm|fs.ModeDir|fs.ModeSymlink) != 0 || uint64(info.Size()) > 2*limit.Bytes {
			t.Errorf("%q is %v, of %d bytes", name, info.Mode(), info.Size())
		}
		return nil
	}))
	if entries > limit.Entries {
		t.Errorf("it made %d entries", entries)
	}
}

// FuzzExtract damages the formats.
func FuzzExtract(f *testing.F) {
	items := []item{file("d/a.sh", 0o4755, "#!/bin/sh\r\n"), soft("d/up", ".."), dir("e/", 0o755)}
	mutate.Add(f, 100, tarOf(items...), gzipOf(tarOf(items...)), zipOf(items...), windowsZipOf(file(`d\a.sh`, 0, "\xff\xfel\x00s\x00")))
	f.Fuzz(wantContained)
}

// FuzzEntries damages names and links, which checksums keep FuzzExtract from. A line is an entry: "name", "name/", "name>target" or "name=target".
func FuzzEntries(f *testing.F) {
	mutate.Add(f, 100, "a/b/\na/b/up>../..\nc>a/b/up/a\nd=a/b/up", "a/f\nb=a/f\nl>a\nm>l/../a", `a\..\b`+"\n./c/../d")
	f.Fuzz(func(t *testing.T, lines []byte) {
		if bytes.IndexByte(lines, 0) >= 0 || len(lines) > 1<<15 {
			t.Skip("no archive can hold this")
		}
		var items, files []item
		for line := range strings.SplitSeq(string(lines), "\n") {
			if name, target, ok := strings.Cut(line, ">"); ok {
				items = append(items, soft(name, target))
			} else if name, target, ok := strings.Cut(line, "="); ok {
				items = append(items, hard(name, target))
			} else if files = append(files, file(line, 0o644, "")); strings.HasSuffix(line, "/") {
				items = append(items, dir(line, 0o755))
			} else {
				items = append(items, file(line, 0o644, ""))
			}
		}
		wantContained(t, tarOf(items...))
		wantContained(t, windowsZipOf(files...))
	})
}
