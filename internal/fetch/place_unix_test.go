//go:build unix

package fetch

import (
	"os"
	"syscall"
	"testing"

	"github.com/afterboot/afterboot/internal/archive"
	"github.com/afterboot/afterboot/settings"
)

// These tests are of modes, owners and line endings, none of which is set on Windows.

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
