package journal_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/internal/store/journal"
	"github.com/afterboot/afterboot/internal/vmkey"
)

func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "25"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var key = vmkey.Key(bytes.Repeat([]byte{7}, vmkey.Size))

// failer is what a test and a property have in common.
type failer interface {
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// files is the content of a journal and of its witness. A file that is nil does not exist.
type files struct{ journal, witness []byte }

// place is a journal's path.
type place string

func newPlace(t testing.TB) place { return place(filepath.Join(t.TempDir(), "journal")) }

func (p place) open() *journal.Journal { return journal.New(string(p), key) }

func (p place) get() (f files) {
	f.journal, _ = os.ReadFile(string(p))
	f.witness, _ = os.ReadFile(string(p) + ".witness")
	return f
}

func (p place) put(t failer, f files) {
	for path, content := range map[string][]byte{string(p): f.journal, string(p) + ".witness": f.witness} {
		must(t, os.RemoveAll(path))
		if content != nil {
			must(t, os.WriteFile(path, content, 0o600))
		}
	}
}

func want(t failer, j *journal.Journal, records journal.Records) {
	t.Helper()
	got, err := j.Read()
	if err != nil || !maps.EqualFunc(got, records, bytes.Equal) {
		t.Fatalf("read %q (%v), want %q", got, err, records)
	}
}

func wantDamage(t failer, j *journal.Journal) {
	t.Helper()
	if got, err := j.Read(); !errors.Is(err, journal.ErrDamaged) {
		t.Fatalf("read %q (%v), want damage", got, err)
	}
}

func changed(records, change journal.Records) journal.Records {
	next := maps.Clone(records)
	maps.Copy(next, change)
	maps.DeleteFunc(next, func(_ string, text []byte) bool { return len(text) == 0 })
	return next
}

// changes has names and texts that look like the journal's own marks.
var changes = rapid.Custom(func(t *rapid.T) journal.Records {
	names := rapid.SampledFrom([]string{"queue", "steps/a", "steps/b", "=1 ", ""})
	texts := rapid.SampledFrom([][]byte{nil, []byte(`{"a":1}`), []byte(`{"a":2}`), []byte("\t=2 \t"), []byte("\x00\r\xff")})
	return rapid.MapOfN(names, texts, 1, 3).Draw(t, "change")
})

// moment is a journal after one write.
type moment struct {
	files
	records journal.Records
}

// live writes a new journal, through two processes and with compactions between, and returns its moments.
// The last write is an append.
func live(t *rapid.T, p place) (moments []moment) {
	p.put(t, files{})
	writers := []*journal.Journal{p.open(), p.open()}
	records := journal.Records{}
	count := rapid.IntRange(2, 6).Draw(t, "writes")
	for i := range count {
		writer := writers[rapid.IntRange(0, 1).Draw(t, "writer")]
		change := changes.Draw(t, "change")
		must(t, writer.Write(change))
		records = changed(records, change)
		if i < count-1 && rapid.Bool().Draw(t, "compact") {
			must(t, writer.Compact())
		}
		moments = append(moments, moment{p.get(), records})
	}
	return moments
}

// checkLives checks a property of a journal's last moment and of those before it.
func checkLives(t *testing.T, property func(t *rapid.T, p place, earlier []moment, last moment)) {
	t.Parallel()
	p := newPlace(t)
	rapid.Check(t, func(t *rapid.T) {
		moments := live(t, p)
		property(t, p, moments[:len(moments)-1], moments[len(moments)-1])
	})
}

func TestAReaderFollowsEveryWriteAndCompaction(t *testing.T) {
	checkLives(t, func(t *rapid.T, p place, earlier []moment, last moment) {
		follower := p.open()
		for _, m := range append(earlier, last) {
			p.put(t, m.files)
			want(t, p.open(), m.records)
			if rapid.Bool().Draw(t, "looks") {
				want(t, follower, m.records)
			}
		}
	})
}

func TestACrashLosesOnlyTheBatchThatWasBeingWritten(t *testing.T) {
	checkLives(t, func(t *rapid.T, p place, earlier []moment, last moment) {
		before := earlier[len(earlier)-1]
		for end := len(before.journal); end < len(last.journal); end++ {
			zeroed := append(bytes.Clone(last.journal[:end]), make([]byte, len(last.journal)-end)...)
			for _, torn := range [][]byte{last.journal[:end], zeroed} {
				p.put(t, files{torn, before.witness})
				want(t, p.open(), before.records)
			}
		}
		next := changes.Draw(t, "next")
		must(t, p.open().Write(next))
		want(t, p.open(), changed(before.records, next))
	})
}

func TestAJournalThatIsCutShortAnywhereIsDamaged(t *testing.T) {
	checkLives(t, func(t *rapid.T, p place, _ []moment, last moment) {
		for end := range slices.Backward(last.journal) {
			must(t, os.Truncate(string(p), int64(end)))
			wantDamage(t, p.open())
		}
		p.put(t, files{witness: last.witness})
		wantDamage(t, p.open())
	})
}

func TestAJournalThatHasLostItsStartIsDamaged(t *testing.T) {
	checkLives(t, func(t *rapid.T, p place, _ []moment, last moment) {
		for start := 1; start < len(last.journal); start++ {
			p.put(t, files{last.journal[start:], last.witness})
			wantDamage(t, p.open())
		}
	})
}

func TestAChangedBitIsDamageAndNoWriteCoversItUp(t *testing.T) {
	checkLives(t, func(t *rapid.T, p place, _ []moment, last moment) {
		for range 20 {
			damaged := bytes.Clone(last.journal)
			damaged[rapid.IntRange(0, len(damaged)-1).Draw(t, "byte")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
			p.put(t, files{damaged, last.witness})
			j := p.open()
			if j.Write(changes.Draw(t, "next")) == nil || j.Compact() == nil {
				t.Fatal("it has been written to")
			}
			wantDamage(t, p.open())
		}
	})
}

func TestAnOlderCopyIsDamageUnlessItsWitnessComesWithIt(t *testing.T) {
	checkLives(t, func(t *rapid.T, p place, earlier []moment, last moment) {
		for _, m := range earlier {
			p.put(t, files{m.journal, last.witness})
			wantDamage(t, p.open())
			p.put(t, m.files)
			want(t, p.open(), m.records)
		}
	})
}

func TestALostWitnessDoesNoHarm(t *testing.T) {
	checkLives(t, func(t *rapid.T, p place, earlier []moment, last moment) {
		overlong := bytes.Repeat([]byte("=99 "), 50)
		for _, witness := range [][]byte{nil, {}, overlong, last.witness[:len(last.witness)/2], earlier[0].witness} {
			p.put(t, files{last.journal, witness})
			want(t, p.open(), last.records)

			must(t, p.open().Write(changes.Draw(t, "next")))
			p.put(t, files{last.journal, p.get().witness})
			wantDamage(t, p.open()) // the write has brought the witness back
		}
	})
}

func TestAProcessThatKnowsAllRecordsWritesALostJournalAgain(t *testing.T) {
	checkLives(t, func(t *rapid.T, p place, earlier []moment, last moment) {
		for _, lost := range [][]byte{nil, {}, last.journal[:len(last.journal)-1], earlier[0].journal} {
			behind := p.open()
			p.put(t, earlier[0].files)
			want(t, behind, earlier[0].records)
			knows := p.open()
			p.put(t, last.files)
			want(t, knows, last.records)

			p.put(t, files{lost, last.witness})
			wantDamage(t, behind)
			next := changes.Draw(t, "next")
			must(t, knows.Write(next))
			want(t, p.open(), changed(last.records, next))
		}
	})
}

func TestAFileWithNoBatchIsNeverAnEmptyJournal(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	want(t, p.open(), nil)
	must(t, p.open().Write(journal.Records{"a": []byte("1")}))
	wantDamage(t, journal.New(string(p), vmkey.New()))
	witness := p.get().witness
	for _, f := range []files{{journal: []byte{}}, {journal: []byte("a\t1\n")}, {witness, witness}} {
		p.put(t, f)
		wantDamage(t, p.open())
	}
}

func TestTheFileStaysInProportionToItsRecords(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	j := p.open()
	const size = 100 << 10
	var latest journal.Records
	for i := range 50 {
		latest = journal.Records{"large": bytes.Repeat([]byte{byte('A' + i)}, size)}
		must(t, j.Write(latest))
		if length := len(p.get().journal); length > 16*size {
			t.Fatalf("after %d writes it has %d bytes", i+1, length)
		}
	}
	must(t, j.Compact())
	if length := len(p.get().journal); length > size+100 {
		t.Errorf("compacted, it has %d bytes", length)
	}
	want(t, p.open(), latest)
}

func TestAReaderBesideAWriterSeesWholeChangesInOrder(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	var written atomic.Int64
	var done atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer done.Store(true)
	follower := p.open()
	for _, open := range []func() *journal.Journal{p.open, func() *journal.Journal { return follower }} {
		readers.Go(func() {
			for !done.Load() {
				least := written.Load()
				records, err := open().Read()
				count, _ := strconv.ParseInt(string(records["a"]), 10, 64)
				if err != nil || count < least || !bytes.Equal(records["a"], records["b"]) {
					t.Errorf("after %d writes, read %q (%v)", least, records, err)
					return
				}
			}
		})
	}
	writer := p.open()
	for i := range int64(200) {
		count := fmt.Append(nil, i+1)
		must(t, writer.Write(journal.Records{"a": count, "b": count}))
		written.Add(1)
		if i%7 == 0 {
			must(t, writer.Compact())
		}
	}
}

// stored is a journal of format 2. Every later build must read it.
const stored = "queue\t{}\nsteps/a\t1\n=1 6e2058c045c17f92658a299d2b85e286\n" +
	"steps/a\t2\n=2 bbe69a03ad0930964c228337b24eab92\n" +
	"queue\t\nsteps/b\t3\n=3 aeccef8cb983cb818de979076e287eda\n"

var storedMoments = []journal.Records{
	{"queue": []byte("{}"), "steps/a": []byte("1")},
	{"queue": []byte("{}"), "steps/a": []byte("2")},
	{"steps/a": []byte("2"), "steps/b": []byte("3")},
}

func TestAStoredJournalIsRead(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	p.put(t, files{journal: []byte(stored)})
	want(t, p.open(), storedMoments[2])
}

// Whatever becomes of the file, what is read was once written.
func FuzzJournal(f *testing.F) {
	mutate.Add(f, 300, stored)
	p := newPlace(f)
	f.Fuzz(func(t *testing.T, content []byte) {
		p.put(t, files{journal: append([]byte{}, content...)})
		records, err := p.open().Read()
		if errors.Is(err, journal.ErrDamaged) {
			return
		}
		must(t, err)
		for _, once := range storedMoments {
			if maps.EqualFunc(records, once, bytes.Equal) {
				return
			}
		}
		t.Fatalf("read %q", records)
	})
}
