package journal_test

import (
	"bytes"
	"errors"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/afterboot/afterboot/internal/store/journal"
)

// withRoom calls fn while no file can grow beyond so many bytes, which ends a write halfway as a full disk does.
// The limit is the whole process's, so the test must not be parallel.
func withRoom(t *testing.T, bytes int, fn func() error) error {
	var usual unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &usual))
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(bytes), Max: usual.Max}))
	defer func() { must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &usual)) }()
	return fn()
}

func TestAWriteThatFindsNoRoomChangesNothing(t *testing.T) {
	p := newPlace(t)
	j := p.open()
	const size = 1 << 20 // more than any other file of the test's process
	saved := journal.Records{"a": bytes.Repeat([]byte("1"), size), "b": []byte("2")}
	must(t, j.Write(journal.Records{"a": saved["a"]}))
	must(t, j.Write(journal.Records{"b": saved["b"]}))
	before := p.get()

	change := journal.Records{"b": []byte("3"), "c": []byte("4")}
	for name, fails := range map[string]error{
		"an append with no room":       withRoom(t, len(before.journal), func() error { return j.Write(change) }),
		"an append with room for half": withRoom(t, len(before.journal)+20, func() error { return j.Write(change) }),
		"a compaction":                 withRoom(t, size, j.Compact),
	} {
		if !errors.Is(fails, unix.EFBIG) {
			t.Errorf("%s ended with %v", name, fails)
		}
	}
	if after := p.get(); !bytes.Equal(after.journal, before.journal) || !bytes.Equal(after.witness, before.witness) {
		t.Error("the files have changed")
	}
	want(t, j, saved)
	must(t, j.Write(change))
	want(t, p.open(), changed(saved, change))
}
