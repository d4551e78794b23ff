package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/failure"
)

func wantListing(t *testing.T, f *Folder, data []byte, want map[string]string) {
	t.Helper()
	if err := extract(f, data); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(asListed(want), listing(f)); diff != "" {
		t.Error(diff)
	}
}

func TestTheLastEntryOfANameWins(t *testing.T) {
	wantListing(t, newFolder(t), tarOf(soft("a", "b"), file("a", 0o644, "1"), file("a", 0o644, "2")), map[string]string{"a": "-rw-r--r-- 2"})
	native.NeedsSymlinks(t)
	wantListing(t, newFolder(t), tarOf(soft("a", "b"), file("a", 0o644, "2"), file("b", 0o644, "1"), soft("b", "a")),
		map[string]string{"a": "-rw-r--r-- 2", "b": "-> a"})
}

func TestAGlobalHeaderAndPaddingAfterGzipAreIgnored(t *testing.T) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	check(w.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "abc"}}))
	check(w.Flush())
	out.Write(tarOf(file("a", 0o644, "a")))
	wantListing(t, newFolder(t), append(gzipOf(out.Bytes()), make([]byte, 512)...), map[string]string{"a": "-rw-r--r-- a"})
}

func TestABadArchiveIsRefusedWithItsCause(t *testing.T) {
	good := file("a", 0o644, strings.Repeat("content ", 200))
	flip := func(data []byte, at int) []byte { data[(at+len(data))%len(data)] ^= 1; return data }
	otherMethod := zipOf(good)
	otherMethod[bytes.Index(otherMethod, []byte("PK\x01\x02"))+10] = 9
	for name, c := range map[string]struct {
		data  []byte
		cause string
	}{
		"no bytes":        {nil, "it is empty"},
		"no entries":      {zipOf(), "it is empty"},
		"a script":        {[]byte("#!/bin/sh\n"), "not a zip or tar"},
		"a web page":      {bytes.Repeat([]byte("<p>"), 400), "not a zip or tar"},
		"gzipped text":    {gzipOf([]byte("text")), "not a zip or tar"},
		"short tar":       {tarOf(good)[:700], "cut short"},
		"short tar.gz":    {gzipOf(tarOf(good))[:100], "cut short"},
		"short zip":       {zipOf(good)[:700], "cut short"},
		"gzip checksum":   {flip(gzipOf(tarOf(good)), -6), "checksum"},
		"zip checksum":    {flip(zipOf(good), 100), "checksum"},
		"encrypted":       {zipWith(func(h *zip.FileHeader, _ item) { h.Flags |= zipEncrypted }, good), "is encrypted"},
		"Deflate64":       {otherMethod, "method 9"},
		"device in tar":   {tarOf(item{flag: tar.TypeChar, name: "null"}), `"null": it is a device`},
		"pipe in zip":     {zipOf(item{flag: tar.TypeFifo, name: "pipe", mode: 0o644}), `"pipe": it is a device, a pipe`},
		"long name":       {tarOf(file(strings.Repeat("n", 256), 0o644, "")), "too long"},
		"NUL in name":     {zipOf(file("a\x00b", 0o644, "")), "holds a NUL"},
		"file as folder":  {tarOf(file("a/b", 0o644, ""), file("a", 0o644, "")), "a folder has the same name"},
		"file as the top": {tarOf(file(".", 0o644, "")), "a folder has the same name"},
		"empty link":      {tarOf(soft("a", "")), "target is empty"},
		"link to nothing": {tarOf(hard("a", "b")), "not an earlier file"},
	} {
		t.Run(name, func(t *testing.T) { wantInvalid(t, extract(newFolder(t), c.data), c.cause) })
	}
}

func TestLimitsHoldExactlyAndBeforeWriting(t *testing.T) {
	for name, build := range formats {
		t.Run(name, func(t *testing.T) {
			data := build(file("implied/a", 0o644, "12345"), file("b", 0o644, "67890"))
			within := func(limit Size) error {
				f := newFolder(t)
				err := f.extract("bundle", io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), limit)
				if _, written := listing(f)["b"]; written != (err == nil) {
					t.Errorf("%v: got %v, and b written is %v", limit, err, written)
				}
				return err
			}
			if err := within(Size{10, 3, maxNames}); err != nil {
				t.Error(err)
			}
			wantInvalid(t, within(Size{9, 3, maxNames}), "expands to more than 9 B")
			wantInvalid(t, within(Size{10, 2, maxNames}), "more than 2 entries")
			wantInvalid(t, within(Size{10, 3, 2}), "names of its entries come to more than 2 B")
		})
	}
}

func TestAnEntryBeyondTheStatedLimitIsRefusedUnread(t *testing.T) {
	var out bytes.Buffer
	check(tar.NewWriter(&out).WriteHeader(&tar.Header{Name: "huge", Size: maxBytes + 1}))
	wantInvalid(t, extract(newFolder(t), out.Bytes()), "expands to more than 64 GiB")
}

func TestADiskErrorIsNotBlamedOnTheArchive(t *testing.T) {
	f := newFolder(t)
	gone := must(f.Root.OpenRoot("."))
	gone.Close()
	err := extract(&Folder{Root: gone}, tarOf(file("a", 0o644, "")))
	if !errors.Is(err, fs.ErrClosed) || failure.From(err).Code != failure.MachineError {
		t.Errorf("got %v", err)
	}
}

func TestPutLeavesNoHalfOfAFile(t *testing.T) {
	f, broken := newFolder(t), errors.New("broken")
	err := f.Put("a", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken)), 0o755)
	if left := listing(f); !errors.Is(err, broken) || len(left) != 0 {
		t.Errorf("got %v and %v", err, left)
	}
}
