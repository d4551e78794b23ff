//go:build unix

package archive

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// These tests are of modes, owners and line endings, none of which is set on Windows. See windows_test.go.

func TestLayoutModesAndTimesAreKeptWhateverTheUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	for name, build := range formats {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t)
			data := build(
				dir("./", 0o777), dir("./locked/", 0o555), file("./locked/a", 0o444, "a"),
				file("implied/deep/run.sh", 0o6755, "x\r\n"), dir("shared/", 0o2775),
				soft("shared/run", "../implied/deep/run.sh"), file(`back\slash`, 0o600, ""),
			)
			wantListing(t, f, data, map[string]string{
				"locked": "dr-xr-xr-x", "locked/a": "-r--r--r-- a",
				"implied": "drwxr-xr-x", "implied/deep": "drwxr-xr-x", "implied/deep/run.sh": "-rwxr-xr-x x\r\n",
				"shared": "drwxrwxr-x", "shared/run": "-> ../implied/deep/run.sh", `back\slash`: "-rw------- ",
			})
			if got := must(f.Root.Stat("locked/a")).ModTime(); !got.Equal(modified) {
				t.Errorf("modified at %v", got)
			}
			if got := must(f.Root.Stat(".")).Mode().Perm(); got != 0o700 {
				t.Errorf("the folder's own mode became %v", got)
			}
		})
	}
}

func TestWhatTheSystemsTarPacksIsUnpacked(t *testing.T) {
	source := newFolder(t)
	check(extract(source, tarOf(file(strings.Repeat("long/", 40)+"é", 0o640, "a"), file("b", 0o755, "b"), hard("c", "b"), soft("d", "b"))))
	for _, flags := range []string{"-cf", "-czf"} {
		data, err := exec.Command("tar", "-C", source.Root.Name(), flags, "-", ".", "./b").Output()
		if err != nil {
			t.Fatal(err)
		}
		wantListing(t, newFolder(t), data, listing(source))
	}
}

func TestAZipFromWindowsIsTreatedLikeDownloadedFiles(t *testing.T) {
	data := windowsZipOf(
		file(`bin\`, 0, ""), file(`bin\Run.SH`, 0, "\ufeffa\r\n"), file("bin/tool", 0, "#!/bin/sh\r\n"),
		file("notes.txt", 0, "a\r\n"), file("installer.sh", 0, "a\r\n\x00"),
	)
	want := map[string]string{
		"bin": "drwxr-xr-x", "bin/Run.SH": "-rwxr-xr-x a\n", "bin/tool": "-rwxr-xr-x #!/bin/sh\n",
		"notes.txt": "-rwxr-xr-x a\r\n", "installer.sh": "-rwxr-xr-x a\r\n\x00",
	}
	f := newFolder(t)
	wantListing(t, f, data, want)

	f.Verbatim = true
	want["bin/Run.SH"], want["bin/tool"] = "-rwxr-xr-x \ufeffa\r\n", "-rwxr-xr-x #!/bin/sh\r\n"
	wantListing(t, f, data, want)
}

func TestEverythingGoesToTheOwnerAndNotToTheArchives(t *testing.T) {
	f := newFolder(t)
	want := Owner{os.Getuid(), os.Getgid()}
	if want.UID == 0 {
		want = Owner{1234, 5678}
	}
	f.Owner = &want
	check(extract(f, tarOf(file("a/b", 0o644, ""), soft("c", "missing"), dir("d", 0o755))))
	for _, name := range []string{"a", "a/b", "c", "d"} {
		stat := must(f.Root.Lstat(name)).Sys().(*syscall.Stat_t)
		if got := (Owner{int(stat.Uid), int(stat.Gid)}); got != want {
			t.Errorf("%s belongs to %v, want %v", name, got, want)
		}
	}
}

func TestPutReplacesARunningProgram(t *testing.T) {
	f := newFolder(t)
	check(f.Put("sleep", bytes.NewReader(must(os.ReadFile(must(exec.LookPath("sleep"))))), 0o755))
	running := exec.Command(filepath.Join(f.Root.Name(), "sleep"), "600")
	check(running.Start())
	defer func() { _ = errors.Join(running.Process.Kill(), running.Wait()) }()
	if err := f.Put("sleep", strings.NewReader("new"), 0o500); err != nil || listing(f)["sleep"] != "-r-x------ new" {
		t.Errorf("got %v", err)
	}
}

func TestAFolderThatWasThereKeepsItsModeAndOwnerAndIsNotListed(t *testing.T) {
	f := usedFolder(t)
	if os.Getuid() == 0 {
		f.Owner = &Owner{1234, 5678}
	}
	check(extract(f, tarOf(
		dir("data", 0o777), file("data/new/a", 0o644, ""), hard("b", "data/new/a"), soft("c", "b"), file("d", 0o644, ""), dir("d", 0o755),
	)))
	if diff := cmp.Diff([]string{"b", "c", "d", "data/new", "data/new/a"}, f.Placed()); diff != "" {
		t.Error(diff)
	}
	info := must(f.Root.Stat("data"))
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); info.Mode().Perm() != 0o700 || owner != os.Getuid() {
		t.Errorf("the folder is %v, and belongs to %d", info.Mode(), owner)
	}
}
