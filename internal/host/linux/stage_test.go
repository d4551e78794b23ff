//go:build linux

package linux

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/internal/host"
)

func own(mode uint32) host.Access {
	return host.Access{Owner: host.Owner{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}, Mode: mode}
}

// laidOut returns a machine with these entries, in order: "PATH/ MODE" is a folder, "PATH -> TARGET" a link, and "PATH" a file that holds "old".
func laidOut(t *testing.T, entries ...string) *machine {
	t.Helper()
	m := scratch(t, nil)
	must(t, os.Chmod(m.root, 0o755))
	for _, entry := range entries {
		switch words := strings.Fields(entry); len(words) {
		case 1:
			must(t, os.WriteFile(m.Path(entry), []byte("old"), 0o600))
		case 2:
			var mode uint32
			_, err := fmt.Sscanf(words[1], "%o", &mode)
			must(t, errors.Join(err, os.Mkdir(m.Path(words[0]), 0o700), unix.Chmod(m.Path(words[0]), mode)))
		default:
			must(t, os.Symlink(words[2], m.Path(words[0])))
		}
	}
	return m
}

func writeNew(m *machine, path string, access host.Access) error {
	staged, err := m.Stage(path, strings.NewReader("new"), access)
	if err != nil {
		return err
	}
	defer staged.Close()
	return staged.Commit()
}

func wantContent(t *testing.T, m *machine, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(m.Path(path)); err != nil || string(got) != want {
		t.Errorf("%s has %q, %v; want %q", path, got, err, want)
	}
}

func wantAccess(t *testing.T, m *machine, path string, want host.Access) {
	t.Helper()
	var stat unix.Stat_t
	if must(t, unix.Lstat(m.Path(path), &stat)); accessIn(stat) != want {
		t.Errorf("%s has %v and mode %o, want %v and %o", path, accessIn(stat).Owner, stat.Mode, want.Owner, want.Mode)
	}
}

func wantEntries(t *testing.T, m *machine, dir string, want ...string) {
	t.Helper()
	if got, _ := fs.Glob(os.DirFS(m.Path(dir)), "*"); !slices.Equal(got, want) {
		t.Errorf("%s has %q, want %q", dir, got, want)
	}
}

func TestOnlyALinkThatIsRootsAloneIsFollowed(t *testing.T) {
	for name, c := range map[string]struct {
		entries    []string
		path       string
		isFollowed bool
	}{
		"relative":                  {[]string{"/lib -> real"}, "/lib/file", true},
		"absolute":                  {[]string{"/var/ 755", "/var/run -> /real"}, "/var/run/file", true},
		"upwards":                   {[]string{"/var/ 755", "/var/run -> ../../../real/./"}, "/var/run/file", true},
		"to another":                {[]string{"/a -> b", "/b -> /real"}, "/a/file", true},
		"in root's folder in /tmp":  {[]string{"/tmp/ 1777", "/tmp/own/ 755", "/tmp/own/a -> /real"}, "/tmp/own/a/file", true},
		"in /tmp":                   {[]string{"/tmp/ 1777", "/tmp/a -> /real"}, "/tmp/a/file", false},
		"in a group's folder":       {[]string{"/log/ 775", "/log/a -> /real"}, "/log/a/file", false},
		"in a folder that can move": {[]string{"/open/ 777", "/open/own/ 755", "/open/own/a -> /real"}, "/open/own/a/file", false},
		"below one that can move": {
			[]string{"/open/ 777", "/open/tmp/ 1777", "/open/tmp/own/ 755", "/open/tmp/own/a -> /real"}, "/open/tmp/own/a/file", false,
		},
		"behind root's link": {[]string{"/tmp/ 1777", "/tmp/a -> /real", "/safe -> /tmp/a"}, "/safe/file", false},
	} {
		t.Run(name, func(t *testing.T) {
			m := laidOut(t, append([]string{"/real/ 755", "/real/file"}, c.entries...)...)
			target, inspected := m.Inspect(c.path)
			written := writeNew(m, c.path, own(0o644))
			if c.isFollowed {
				must(t, errors.Join(inspected, written))
				must(t, target.Content.Close())
				wantContent(t, m, "/real/file", "new")
				return
			}
			for _, err := range []error{inspected, written, m.RemoveLeftover(c.path)} {
				if err == nil || !strings.Contains(err.Error(), "could have planted") {
					t.Errorf("got %v", err)
				}
			}
			wantContent(t, m, "/real/file", "old")
		})
	}
}

func TestALinkAtTheEndIsReplacedAndNeverRead(t *testing.T) {
	m := laidOut(t, "/shadow", "/tmp/ 1777", "/tmp/soft -> ../shadow", "/resolv.conf -> shadow")
	must(t, os.Link(m.Path("/shadow"), m.Path("/tmp/hard")))
	for path, want := range map[string]host.TargetType{"/tmp/soft": host.SymbolicLink, "/resolv.conf": host.SymbolicLink, "/tmp/hard": host.HardLink} {
		if target, err := m.Inspect(path); err != nil || target.Type != want || target.Content != nil || target.HasLeftover {
			t.Errorf("at %s is %+v, %v", path, target, err)
		}
		must(t, writeNew(m, path, own(0o644)))
		wantContent(t, m, path, "new")
	}
	wantContent(t, m, "/shadow", "old")
	wantAccess(t, m, "/shadow", own(0o600))
}

func TestABackupByHardLinkLeavesRootsFileAPlainOne(t *testing.T) {
	m := laidOut(t, "/file")
	must(t, os.Link(m.Path("/file"), m.Path("/backup")))
	target, err := m.Inspect("/file")
	if must(t, err); target.Type != host.PlainFile {
		t.Fatalf("it is %+v", target)
	}
	must(t, target.Content.Close())
}

func TestWhatIsNoFileIsRefused(t *testing.T) {
	m := laidOut(t, "/file", "/folder/ 755", "/loop -> loop")
	must(t, unix.Mkfifo(m.Path("/pipe"), 0o644))
	for path, want := range map[string]string{
		"/folder": "it is a folder", "/pipe": "it is a pipe", "/pipe/a": "/pipe is not a folder", "/file/a/b": "/file is not a folder",
		"/loop/a": "too many levels of symbolic links",
	} {
		if _, err := m.Inspect(path); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	for path, want := range map[string]string{"/dev/null": "it is a device", "/proc/sys/vm/swappiness": "the kernel's settings"} {
		if _, err := newMachine(nil).Inspect(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func TestAFolderThatIsSwappedAfterStagingTakesTheFileAlong(t *testing.T) {
	m := laidOut(t, "/real/ 755", "/real/file", "/home/ 777", "/home/conf/ 755")
	staged, err := m.Stage("/home/conf/file", strings.NewReader("new"), own(0o644))
	must(t, err)
	defer staged.Close()
	must(t, errors.Join(os.Rename(m.Path("/home/conf"), m.Path("/home/moved")), os.Symlink("../real", m.Path("/home/conf"))))
	must(t, staged.Commit())
	wantContent(t, m, "/real/file", "old")
	wantContent(t, m, "/home/moved/file", "new")
}

func TestALinkUnderTheTemporaryNameIsNotFollowed(t *testing.T) {
	m := laidOut(t, "/real/ 700", "/real/file", "/tmp/ 1777", "/tmp/"+host.TemporaryName("file")+" -> ../real/file", "/tmp/"+host.TemporaryName("dir")+" -> ../real")
	must(t, errors.Join(writeNew(m, "/tmp/file", own(0o644)), writeNew(m, "/tmp/dir/file", own(0o644))))
	wantContent(t, m, "/real/file", "old")
	wantAccess(t, m, "/real", own(0o700))
	wantEntries(t, m, "/tmp", "dir", "file")
}

func TestAFolderThatACrashLeftHalfMadeIsMadeAgain(t *testing.T) {
	m := laidOut(t, "/"+host.TemporaryName("app")+"/ 700")
	must(t, writeNew(m, "/app/file", own(0o644)))
	wantEntries(t, m, "/", "app")
	wantAccess(t, m, "/app", own(0o755))
}

func TestAProgramCanBeStartedAsSoonAsItIsInPlace(t *testing.T) {
	m := laidOut(t)
	staged, err := m.Stage("/tool", strings.NewReader("#!/bin/sh\n"), own(0o755))
	must(t, err)
	defer staged.Close()
	must(t, staged.Commit())
	must(t, exec.Command(m.Path("/tool")).Run())
}

func TestTheUmaskDoesNotMatter(t *testing.T) {
	for _, umask := range []int{0, 0o077} {
		m := laidOut(t)
		before := unix.Umask(umask)
		err := writeNew(m, "/opt/app/tool", own(0o4755))
		unix.Umask(before)
		must(t, err)
		wantAccess(t, m, "/opt", own(0o755))
		wantAccess(t, m, "/opt/app", own(0o755))
		wantAccess(t, m, "/opt/app/tool", own(0o4755))
	}
}

func TestAStagedFileThatIsGivenUpLeavesNothing(t *testing.T) {
	m, broken := laidOut(t, "/file"), errors.New("broken")
	if _, err := m.Stage("/file", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken)), own(0o644)); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	staged, err := m.Stage("/file", strings.NewReader("new"), own(0o644))
	must(t, err)
	staged.Close()
	wantEntries(t, m, "/", "file")
	wantContent(t, m, "/file", "old")
}

// onRead is empty content, which looks at the machine when it is asked for.
type onRead func()

func (look onRead) Read([]byte) (int, error) {
	look()
	return 0, io.EOF
}

// As on NFS, which has no files without a name.
func TestAFileThatIsNamedFromTheStartAllowsNoMoreThanItWill(t *testing.T) {
	temporary := host.TemporaryName("file")
	for _, commits := range []bool{false, true} {
		m := laidOut(t, "/file", "/"+temporary)
		dir, err := m.openExistingParent("/file")
		must(t, err)
		s := &stagedFile{dir: dir, name: "file"}
		must(t, s.createNamed())
		look := onRead(func() { wantAccess(t, m, "/"+temporary, own(0o440)) })
		must(t, m.fill(s, io.MultiReader(look, strings.NewReader("new"), look), own(0o4440)))
		want := "old"
		if commits {
			must(t, s.Commit())
			wantAccess(t, m, "/file", own(0o4440))
			want = "new"
		}
		s.Close()
		wantEntries(t, m, "/", "file")
		wantContent(t, m, "/file", want)
	}
}

func TestAFoldersAccessListIsNotHandedDown(t *testing.T) {
	m := laidOut(t, "/shared/ 755")
	const noID = "\xff\xff\xff\xff"
	rootMayRead := "\x02\x00\x00\x00" + "\x01\x00\x07\x00" + noID + "\x02\x00\x04\x00\x00\x00\x00\x00" +
		"\x04\x00\x00\x00" + noID + "\x10\x00\x07\x00" + noID + "\x20\x00\x00\x00" + noID
	if err := unix.Setxattr(m.Path("/shared"), "system.posix_acl_default", []byte(rootMayRead), 0); err != nil {
		t.Skip("this file system takes no access list:", err)
	}
	must(t, errors.Join(os.WriteFile(m.Path("/shared/other"), nil, 0o640), writeNew(m, "/shared/secret", own(0o640))))
	for name, want := range map[string]error{"other": nil, "secret": unix.ENODATA} {
		if _, err := unix.Getxattr(m.Path("/shared/"+name), "system.posix_acl_access", nil); !errors.Is(err, want) {
			t.Errorf("asking for the list of %s gave %v, want %v", name, err, want)
		}
	}
}

// No policy is in force here: a script answers for it, and a label is an attribute like any other.
func TestALabelIsKeptOrAskedFor(t *testing.T) {
	m := laidOut(t, "/sys/ 755", "/sys/fs/ 755", "/sys/fs/selinux/ 755", "/sys/fs/selinux/enforce", "/kept", "/link -> kept", "/lib -> usr")
	if err := unix.Setxattr(m.Path("/kept"), labelAttribute, []byte("own\x00"), 0); err != nil {
		t.Skip("a made-up label cannot be set:", err)
	}
	bin := t.TempDir()
	policy := "#!/bin/sh\nif [ $4 = /unknown ]; then echo '<<none>>'; else echo $3:$4; fi\n"
	must(t, os.WriteFile(filepath.Join(bin, "matchpathcon"), []byte(policy), 0o755))
	m.env = m.env.With("PATH", bin)
	for _, path := range []string{"/link", "/kept", "/lib/new", "/unknown"} {
		must(t, writeNew(m, path, own(0o644)))
	}
	for path, want := range map[string]string{
		"/kept": "own\x00", "/link": "file:/link\x00", "/usr": "dir:/usr\x00", "/usr/new": "file:/usr/new\x00", "/unknown": "",
	} {
		label := make([]byte, 100)
		length, _ := unix.Getxattr(m.Path(path), labelAttribute, label)
		if got := string(label[:max(length, 0)]); got != want {
			t.Errorf("%s has the label %q, want %q", path, got, want)
		}
	}
}

func TestAnOwnerIsFoundByNameOrNumber(t *testing.T) {
	m := scratch(t, nil)
	for names, want := range map[[2]string]host.Owner{
		{"", ""}: own(0).Owner, {"root", ""}: {}, {"0", "root"}: {}, {"root", "54321"}: {GID: 54321},
		{"54321", ""}: {UID: 54321, GID: uint32(os.Getegid())},
	} {
		if got, err := m.LookupOwner(names[0], names[1]); got != want || err != nil {
			t.Errorf("%q is %v, %v; want %v", names, got, err, want)
		}
	}
	for _, names := range [][2]string{{"no-such-user", ""}, {"", "no-such-group"}, {"4294967295", ""}, {"", "4294967295"}, {"4294967296", ""}, {"", "4294967296"}} {
		if got, err := m.LookupOwner(names[0], names[1]); err == nil {
			t.Errorf("%q is %v", names, got)
		}
	}
}
