//go:build integration

package steps

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

// unpack has a new machine extract an archive and run a script in it, and returns the step's folder.
func unpack(t *testing.T, archive []byte, run string) (dir string, s status.Status) {
	t.Helper()
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	store.Put("bundle", archive)
	s = v.Deploy(store.Steps(fmt.Sprintf(`[{name: a, files: [{uri: URL/bundle, extract: true}], run: %q}]`, run)))
	return v.Machine.Path("var/lib/afterboot/work/a"), s
}

// describeTree gives the mode and the content of everything below dir.
func describeTree(t *testing.T, dir string) map[string]string {
	tree := map[string]string{}
	for _, name := range bed.FilesUnder(t, dir)[1:] {
		if name == ".afterboot-script" {
			continue
		}
		info, err := os.Lstat(filepath.Join(dir, name))
		bed.Must(t, err)
		tree[name] = info.Mode().String()
		if info.Mode().IsRegular() {
			content, err := os.ReadFile(filepath.Join(dir, name))
			bed.Must(t, err)
			tree[name] += " " + string(content)
		}
	}
	return tree
}

func sampleTree(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"conf", "conf/deep", "conf/empty"} {
		bed.Must(t, os.Mkdir(filepath.Join(dir, name), 0o755))
		bed.Must(t, os.Chmod(filepath.Join(dir, name), 0o755))
	}
	write := func(name string, mode fs.FileMode, content string) {
		bed.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), mode))
		bed.Must(t, os.Chmod(filepath.Join(dir, name), mode))
	}
	write("go.sh", 0o755, "#!/bin/sh\ntest -s conf/café.conf\n")
	write("conf/café.conf", 0o644, "a = 1\r\n")
	write("conf/deep/two words", 0o644, strings.Repeat("content ", 200))
	return dir
}

func TestWhatTheRealArchiversMakeUnpacksToTheSameTree(t *testing.T) {
	t.Parallel()
	source := sampleTree(t)
	for name, script := range map[string]string{
		"tar":                 `tar -cf "$OUT" .`,
		"gzip":                `tar -czf "$OUT" .`,
		"xz":                  `tar -c . | xz -9 >"$OUT"`,
		"xz for programs":     `tar -c . | xz --x86 --lzma2 >"$OUT"`,
		"bzip2":               `tar -c . | bzip2 >"$OUT"`,
		"zstd":                `tar -c . | zstd --long >"$OUT"`,
		"several streams":     `tar -c . | split -b 3000 --filter=bzip2 >"$OUT"`,
		"bsdtar, padded xz":   `bsdtar -cJf - . | cat >"$OUT"`,
		"bsdtar, padded bz2":  `bsdtar -cjf - . | cat >"$OUT"`,
		"bsdtar, padded zstd": `bsdtar --zstd -cf - . | cat >"$OUT"`,
		"zip":                 `zip -qr "$OUT" .`,
		"zip with bzip2":      `bsdtar --format zip --options zip:compression=bzip2 -cf "$OUT" *`,
		"zip with xz":         `bsdtar --format zip --options zip:compression=xz -cf "$OUT" *`,
		"zip with zstd":       `bsdtar --format zip --options zip:compression=zstd -cf "$OUT" *`,
		"no execute bits":     `tar --mode=a-x,a+X -czf "$OUT" .`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantSameTree(t, source, bed.Pack(t, source, script))
		})
	}
	for name, command := range map[string]string{
		"PowerShell": `Compress-Archive -Path * -DestinationPath $env:OUT`,
		".NET":       `[IO.Compression.ZipFile]::CreateFromDirectory($PWD, $env:OUT)`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantSameTree(t, source, bed.Pack(t, source, bed.PowerShell(t, command)))
		})
	}
}

func wantSameTree(t *testing.T, source string, archive []byte) {
	t.Helper()
	dir, s := unpack(t, archive, "./go.sh")
	bed.WantSuccess(t, s)
	if diff := cmp.Diff(describeTree(t, source), describeTree(t, dir)); diff != "" {
		t.Errorf("(-packed +unpacked):\n%s", diff)
	}
}

func TestACompressedArchiveThatIsCutShortOrNeedsTooMuchMemorySaysSo(t *testing.T) {
	t.Parallel()
	source := sampleTree(t)
	for script, cause := range map[string]string{
		`tar -c . | xz | head -c -20 >"$OUT"`:    "cut short",
		`tar -c . | bzip2 | head -c -20 >"$OUT"`: "cut short",
		`tar -c . | zstd | head -c -20 >"$OUT"`:  "cut short",
		`tar -c . | zstd --long=28 >"$OUT"`:      "window of more than 128 MiB",
		`tar -c . | xz --arm64 --lzma2 >"$OUT"`:  "xz --arm64",
	} {
		_, s := unpack(t, bed.Pack(t, source, script), "true")
		bed.WantFailure(t, s, failure.ArchiveInvalid, cause)
	}
}

func TestAPythonVenvUnpacksWithItsAbsoluteLinkAndRuns(t *testing.T) {
	t.Parallel()
	venv := bed.Pack(t, t.TempDir(), `python3 -m venv --without-pip venv; [[ $(readlink venv/bin/python3) = /* ]]; tar -czf "$OUT" venv`)
	_, s := unpack(t, venv, `venv/bin/python -c 'import os, sys; assert os.path.samefile(sys.prefix, "venv")'`)
	bed.WantSuccess(t, s)
}

func TestAnArchiveWithoutExecuteBitsKeepsItsHardLinksAndItsOddFiles(t *testing.T) {
	t.Parallel()
	archive := bed.Pack(t, t.TempDir(), `echo true >go.sh; ln go.sh same.sh
		printf '\0\5\26\7\0\2\0\0Mac OS X' >._go.sh; echo pass | iconv -t UTF-16LE >sample.py; tar -cf "$OUT" .`)
	_, s := unpack(t, archive, "./go.sh; test go.sh -ef same.sh")
	bed.WantSuccess(t, s)
}

func TestNothingIsUnpackedThroughALink(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	for _, target := range []string{outside, strings.Repeat("../", 30) + outside} {
		archive := bed.Pack(t, t.TempDir(), fmt.Sprintf(`ln -s %q data; echo new >x; tar -cf "$OUT" --transform 's,^x$,data/x,' data x`, target))
		_, s := unpack(t, archive, "true")
		bed.WantFailure(t, s, failure.ArchiveInvalid, `under the link "data"`)
	}
	if written := describeTree(t, outside); len(written) > 0 {
		t.Errorf("outside the folder are %v", written)
	}
}

func TestAZipWithNamesInCodePage437AndBackslashesUnpacks(t *testing.T) {
	t.Parallel()
	// What Explorer and Windows PowerShell 5 write: no modes, no UTF-8.
	archive := bed.Pack(t, t.TempDir(), bed.PowerShell(t, `
		$zip = [IO.Compression.ZipFile]::Open($env:OUT, "Create", [Text.Encoding]::GetEncoding(437))
		$entry = $zip.CreateEntry("conf\café.conf")
		$entry.ExternalAttributes = 0x20
		$zip.Dispose()`))
	if !bytes.Contains(archive, []byte("conf\\caf\x82.conf")) {
		t.Fatalf("the name is not in code page 437: %q", archive)
	}
	_, s := unpack(t, archive, "test -f conf/café.conf")
	bed.WantSuccess(t, s)
}

func TestAScriptInATarWithWindowsModesRuns(t *testing.T) {
	t.Parallel()
	const script = "#!/bin/sh\r\ntest $(stat -c %a go.sh) = 755\r\n"
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	bed.Must(t, w.WriteHeader(&tar.Header{Name: "setup.cmd", Mode: 0o777}))
	bed.Must(t, w.WriteHeader(&tar.Header{Name: "go.sh", Mode: 0o666, Size: int64(len(script))}))
	_, err := w.Write([]byte(script))
	bed.Must(t, err)
	bed.Must(t, w.Close())
	_, s := unpack(t, archive.Bytes(), "./go.sh")
	bed.WantSuccess(t, s)
}
