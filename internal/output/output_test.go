package output

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/redact"
	"github.com/afterboot/afterboot/internal/text"
)

const maxPart = 100

func write(t *testing.T, log Log, chunks ...[]byte) {
	t.Helper()
	w, err := log.Append(redact.New("hunter2"), 2*maxPart)
	if err != nil {
		t.Fatal(err)
	}
	for _, chunk := range chunks {
		if _, err := w.Write(chunk); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
}

func TestALogIsPrivateAndHoldsNoSecret(t *testing.T) {
	log := Stdout(t.TempDir(), "a")
	write(t, log, []byte("a hun"), []byte("ter2 b"))
	data, _ := os.ReadFile(string(log))
	if info, err := os.Stat(string(log)); err != nil || !native.HasMode(info, 0o600) || string(data) != "a [redacted] b" {
		t.Errorf("%q, %v, %v", data, info, err)
	}
}

func TestALogIsCappedAndKeepsItsEnd(t *testing.T) {
	log := Stdout(t.TempDir(), "a")
	part := bytes.Repeat([]byte("."), maxPart)
	write(t, log, part, part, []byte("end"))
	r := log.Follow()
	defer r.Close()
	var kept bytes.Buffer
	if err := r.CopyTo(&kept); err != nil || kept.Len() != len(cutNotice)+maxPart+3 {
		t.Errorf("%d bytes are kept: %v", kept.Len(), err)
	}
	if end := log.Tail(50); len(end) != 50 || !strings.HasPrefix(end, text.CutMark) || !strings.HasSuffix(end, "..end") {
		t.Errorf("the tail is %q", end)
	}
}

func TestAReaderFollowsALogThatAppearsGrowsAndStartsOver(t *testing.T) {
	log := Stdout(t.TempDir(), "a")
	r := log.Follow()
	defer r.Close()
	var got strings.Builder
	for _, change := range []func(){
		func() {},
		func() { write(t, log, []byte("1")) },
		func() { write(t, log, []byte("2")) },
		func() { write(t, log, []byte("3")); _ = log.Clear(); write(t, log, []byte("4")) },
	} {
		change()
		if err := r.CopyTo(&got); err != nil {
			t.Fatal(err)
		}
		got.WriteString("|")
	}
	if got.String() != "|1|2|34|" {
		t.Errorf("got %q", got.String())
	}
}

func TestASnapshotIsWholeOrSaysThatItIsNot(t *testing.T) {
	log := Stdout(t.TempDir(), "a")
	if _, err := log.Snapshot(); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("without a log: %v", err)
	}
	a, b := strings.Repeat("-", maxPart), strings.Repeat("=", maxPart)
	for _, c := range []struct {
		change func()
		want   string
	}{
		{func() { write(t, log) }, ""},
		{func() { write(t, log, []byte(a), []byte(b)) }, a + b},
		{func() { write(t, log, []byte("c")) }, cutNotice + b + "c"},
		{func() { _ = log.Clear(); write(t, log, []byte("d")) }, "d"},
	} {
		c.change()
		snapshot, err := log.Snapshot()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { // after every later change
			defer snapshot.Close()
			if err := iotest.TestReader(snapshot.Reader(), []byte(c.want)); err != nil {
				t.Error(err)
			}
		})
	}
}
