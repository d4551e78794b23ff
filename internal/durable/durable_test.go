package durable

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newFile returns the path of a file that holds "old", alone in its folder.
func newFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, WriteFile(path, []byte("old"), 0o600))
	return path
}

func wantAlone(t *testing.T, path, want string) {
	t.Helper()
	entries, _ := os.ReadDir(filepath.Dir(path))
	if got, err := ReadFile(path); string(got) != want || err != nil || len(entries) != 1 {
		t.Errorf("got %q, %v among %v, want %q", got, err, entries, want)
	}
}

func TestAFileThatIsOpenCanBeRenamedAndDeletedAndIsStillRead(t *testing.T) {
	path := newFile(t)
	reader, err := Open(path)
	check(t, err)
	defer reader.Close()

	check(t, Rename(path, path+".1"))
	check(t, Remove(path+".1"))
	check(t, Overwrite(path+".1", []byte("new")))
	wantAlone(t, path+".1", "new")
	check(t, RemoveAll(filepath.Dir(path)))
	if got, err := io.ReadAll(reader); string(got) != "old" || err != nil {
		t.Errorf("the reader got %q, %v", got, err)
	}
}

func TestAReaderBesideAWriterAlwaysGetsAWholeFile(t *testing.T) {
	path := newFile(t)
	contents := map[string]bool{"old": true, strings.Repeat("a", 5000): true, "b": true}
	var done atomic.Bool
	var reading sync.WaitGroup
	reading.Go(func() {
		for !done.Load() {
			if got, err := ReadFile(path); err != nil || !contents[string(got)] {
				t.Errorf("got %d bytes, %v", len(got), err)
				return
			}
		}
	})
	defer reading.Wait()
	defer done.Store(true)
	for range 10 {
		for content := range contents {
			check(t, WriteFile(path, []byte(content), 0o600))
		}
	}
}

func TestAnErrorNamesTheWholePath(t *testing.T) {
	for _, path := range []string{newFile(t) + "-absent", filepath.Join(t.TempDir(), "absent", "file")} {
		_, readErr := ReadFile(path)
		for _, err := range []error{readErr, Unlink(path)} {
			if at, ok := errors.AsType[*fs.PathError](err); !ok || at.Path != path || !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("got %v", err)
			}
		}
	}
}

func TestEachReplacementIsAChangeThoughTheSizeStays(t *testing.T) {
	path := newFile(t)
	soon := time.Now().Add(500 * time.Millisecond) // as if all of this fell into one tick of the clock
	check(t, os.Chtimes(path, soon, soon))
	for range 3 {
		then, _ := os.Stat(path)
		check(t, WriteFile(path, []byte("new"), 0o600))
		now, _ := os.Stat(path)
		again, _ := os.Stat(path)
		if Unchanged(now, then) || Unchanged(nil, then) || !Unchanged(again, now) {
			t.Errorf("as before: %t; as just now: %t", Unchanged(now, then), Unchanged(again, now))
		}
		if runtime.GOOS == "windows" && !now.ModTime().After(then.ModTime()) {
			t.Errorf("its time went from %v to %v", then.ModTime(), now.ModTime())
		}
	}
}
