//go:build linux

package fetch

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/archive"
	"github.com/afterboot/afterboot/settings"
)

// Nothing is sealed or linked on Windows, where a program can hide that it has changed a file.

// stage puts text into a step's folder under the name, as a new pass would, and returns its path.
func (b *bed) stage(root *os.Root, name, text string, owner *archive.Owner) string {
	b.Helper()
	check(b.place(root, settings.File{Name: name}, text, owner))
	return filepath.Join(root.Name(), name)
}

func (b *bed) wantLinked(path, text string, linked bool) {
	b.Helper()
	if os.SameFile(must(os.Stat(path)), must(os.Stat(b.cached(digestOf(text))))) != linked {
		b.Errorf("linked is not %t", linked)
	}
}

func wantFile(t *testing.T, path, text string) {
	t.Helper()
	info := must(os.Stat(path))
	if string(must(os.ReadFile(path))) != text || info.Mode() != 0o755 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
		t.Errorf("%s is not as it was downloaded: %v", filepath.Base(path), info.Mode())
	}
}

func TestAnUntouchedLargeFileIsLinkedAgainWithoutBeingRead(t *testing.T) {
	b, root := newBed(t), newRoot(t)
	path, digest := b.stage(root, "a", bulky, nil), digestOf(bulky)
	wantFile(t, path, bulky)

	// Only damage under a seal can show that nothing is hashed.
	overwrite(path, 0)
	f := b.fetcher()
	f.cache.putSeal(digest, f.cache.stateOf(os.Stat(path)))
	check(f.Ensure(t.Context(), b.web.file("a"), digest, nil))
	check(os.Remove(path)) // as when the step's folder is emptied
	must(f.Place(settings.File{Name: "a"}, digest, root, nil))
	b.wantLinked(path, bulky, true)
	want(t, b.web.ranges(), "")

	b.boot = "second" // and a power cut can do such damage
	wantFile(t, b.stage(root, "a", bulky, nil), bulky)
}

func TestAfterARebootAnIntactFileIsStillLinked(t *testing.T) {
	b, root := newBed(t), newRoot(t)
	b.stage(root, "a", bulky, nil)
	b.boot = "second"
	b.wantLinked(b.stage(root, "a", bulky, nil), bulky, true)
	want(t, b.web.ranges(), "")
}

func TestWhateverAStepDoesToItsFileTheNextGetsTheOriginal(t *testing.T) {
	for name, c := range map[string]struct {
		touch     func(path string)
		downloads int
	}{
		"edit":     {func(path string) { overwrite(path, 5) }, 2},
		"truncate": {func(path string) { check(os.Truncate(path, 5)) }, 2},
		"edit and restore the time": {func(path string) {
			before := must(os.Stat(path)).ModTime()
			overwrite(path, 5)
			check(os.Chtimes(path, time.Time{}, before))
		}, 2},
		"edit and remove": {func(path string) { overwrite(path, 5); check(os.Remove(path)) }, 2},
		"edit in memory": {func(path string) {
			file := must(os.OpenFile(path, os.O_RDWR, 0))
			memory := must(syscall.Mmap(int(file.Fd()), 0, 1, syscall.PROT_WRITE, syscall.MAP_SHARED))
			memory[0]++
			check(errors.Join(syscall.Munmap(memory), file.Close()))
		}, 2},
		"chmod":  {func(path string) { check(os.Chmod(path, 0o777|os.ModeSetuid)) }, 1},
		"chown":  {func(path string) { _ = os.Chown(path, 1234, 1234) }, 1}, // only root can
		"remove": {func(path string) { check(os.Remove(path)) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			b, root := newBed(t), newRoot(t)
			c.touch(b.stage(root, "a", bulky, nil)) // at once, so likely within one tick of the clock
			path := b.stage(root, "a", bulky, nil)
			wantFile(t, path, bulky)
			b.wantLinked(path, bulky, true)
			want(t, []int{len(b.web.seen())}, c.downloads)
		})
	}
}

func TestASealIsRefusedUntilTheClockHasPassedTheLastChange(t *testing.T) {
	b, root := newBed(t), newRoot(t)
	state := b.fetcher().cache.stateOf(os.Stat(b.stage(root, "a", bulky, nil)))
	state.Changed += time.Hour.Nanoseconds()
	if b.fetcher().cache.putSeal(digestOf(bulky), state) {
		t.Error("it was sealed")
	}
	want(t, b.cacheNames(), contentName(digestOf(bulky)))
}

func TestNoEditReachesAFileThatIsInOtherUse(t *testing.T) {
	for name, use := range map[string]func(t *testing.T, path string) (read func() []byte){
		"in another step's folder": func(_ *testing.T, path string) func() []byte {
			return func() []byte { return must(os.ReadFile(path)) }
		},
		"moved into place": func(_ *testing.T, path string) func() []byte {
			check(os.Rename(path, path+".installed"))
			return func() []byte { return must(os.ReadFile(path + ".installed")) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			read := use(t, b.stage(newRoot(t), "a", bulky, nil))
			overwrite(b.stage(newRoot(t), "a", bulky, nil), 0)
			if string(read()) != bulky || len(b.web.seen()) != 1 {
				t.Errorf("the first file changed, or there were %d downloads", len(b.web.seen()))
			}
		})
	}
}

func TestAFileThatAnEarlierRunHoldsOpenIsNotHandedOutAgain(t *testing.T) {
	b, root := newBed(t), newRoot(t)
	daemon := must(os.OpenFile(b.stage(root, "a", bulky, nil), os.O_WRONLY, 0))
	defer daemon.Close()
	path := b.stage(root, "a", bulky, nil)
	must(daemon.WriteString("late"))
	wantFile(t, path, bulky)
	wantFile(t, b.stage(root, "a", bulky, nil), bulky)
}

func TestAnEditAfterEnsureIsCaughtByPlace(t *testing.T) {
	b, root := newBed(t), newRoot(t)
	overwrite(b.stage(root, "a", bulky, nil), 0)
	for _, file := range []settings.File{{Name: "b"}, {Name: "b", Extract: true}} {
		if _, err := b.fetcher().Place(file, digestOf(bulky), root, nil); !errors.Is(err, ErrEdited) {
			t.Errorf("got %v", err)
		}
	}
}

func TestALargeFileIsCopiedWhereALinkWillNotDo(t *testing.T) {
	t.Run("another user", func(t *testing.T) {
		b := newBed(t)
		b.wantLinked(b.stage(newRoot(t), "a", bulky, &archive.Owner{UID: os.Getuid(), GID: os.Getgid()}), bulky, false)
	})
	t.Run("a script with CRLF", func(t *testing.T) {
		b := newBed(t)
		dos := strings.Repeat("a\r\n", sealedSize)
		wantFile(t, b.stage(newRoot(t), "a.sh", dos, nil), strings.Repeat("a\n", sealedSize))
		wantFile(t, b.stage(newRoot(t), "a", dos, nil), dos)
	})
	t.Run("no boot id", func(t *testing.T) {
		b := newBed(t)
		b.boot = ""
		b.wantLinked(b.stage(newRoot(t), "a", bulky, nil), bulky, false)
	})
	t.Run("another file system", func(t *testing.T) {
		b := newBed(t)
		dir, err := os.MkdirTemp("/dev/shm", "afterboot-") //nolint:usetesting // t.TempDir is beside the cache
		if err != nil {
			t.Skip("there is no second file system:", err)
		}
		defer os.RemoveAll(dir)
		root := must(os.OpenRoot(dir))
		defer root.Close()
		path := b.stage(root, "a", bulky, nil)
		wantFile(t, path, bulky)
		if device := func(path string) uint64 { return must(os.Stat(path)).Sys().(*syscall.Stat_t).Dev }; device(dir) != device(b.cacheDir) {
			b.wantLinked(path, bulky, false)
		}
	})
}
