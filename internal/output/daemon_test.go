package output

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/afterboot/afterboot/internal/redact"
)

// leaveDaemon writes to the log as a step, and returns what goes on with it.
func leaveDaemon(t *testing.T, log Log, limit Limit, printed string) io.Reader {
	t.Helper()
	w, err := log.Append(redact.New("hunter2"), limit)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	_, _ = io.WriteString(w, printed)
	handedOver, err := w.(*writer).HandOver()
	if err != nil {
		t.Fatal(err)
	}
	return bytes.NewReader(handedOver)
}

func TestASecretThatIsSplitAcrossTheHandOverStaysHidden(t *testing.T) {
	for cut, want := range map[int]string{0: "[redacted]", 2: "hu[redacted]", 3: "[redacted]", 6: "[redacted]", 7: "[redacted]"} {
		log := Stdout(t.TempDir(), "a")
		handedOver := leaveDaemon(t, log, Usual, "is "+"hunter2"[:cut])
		err := Continue(handedOver, strings.NewReader("hunter2"[cut:]+"."))
		if got := log.Tail(100); err != nil || got != "is "+want+"." {
			t.Errorf("cut at %d: %q, %v", cut, got, err)
		}
	}
}

func TestADaemonIsReadToItsEndButWritesToNoLaterLog(t *testing.T) {
	for name, c := range map[string]struct {
		change func(dir string, log Log)
		want   string
	}{
		"cleared":             {func(_ string, log Log) { _ = log.Clear() }, ""},
		"begun again":         {func(_ string, log Log) { _ = log.Clear(); leaveDaemon(t, log, Usual, "new") }, "new"},
		"removed":             {func(dir string, _ Log) { _ = os.RemoveAll(Dir(dir)) }, ""},
		"continued by a step": {func(_ string, log Log) { leaveDaemon(t, log, Usual, "again ") }, "old again daemon"},
	} {
		dir := t.TempDir()
		log := Stdout(dir, "a")
		handedOver := leaveDaemon(t, log, Usual, "old ")
		c.change(dir, log)
		daemon := strings.NewReader("daemon")
		err := Continue(handedOver, daemon)
		if got := log.Tail(100); err != nil || got != c.want || daemon.Len() > 0 {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

func TestSeveralWritersKeepOneLogWithinItsLimit(t *testing.T) {
	const limit, writers = 2000, 4
	log := Stdout(t.TempDir(), "a")
	var daemons sync.WaitGroup
	for n := range writers {
		handedOver := leaveDaemon(t, log, limit, "")
		exit, entrance := io.Pipe()
		daemons.Go(func() { _ = Continue(handedOver, exit) })
		daemons.Go(func() {
			defer entrance.Close()
			for line := range 500 {
				fmt.Fprintf(entrance, "%d: %03d.\n", n, line)
			}
		})
	}
	daemons.Wait()
	var kept strings.Builder
	r := log.Follow()
	defer r.Close()
	err := r.CopyTo(&kept)
	if err != nil || kept.Len() < limit/2 || kept.Len() > limit+200 || !strings.HasSuffix(kept.String(), ": 499.\n") {
		t.Errorf("%d bytes are kept, ending in %q: %v", kept.Len(), log.Tail(60), err)
	}
}
