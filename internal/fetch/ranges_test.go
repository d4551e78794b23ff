package fetch

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// noise returns bytes in which no piece could stand in for another.
func noise(seed byte, size int) string {
	data := make([]byte, size)
	must(rand.NewChaCha8([32]byte{seed}).Read(data))
	return string(data)
}

// large has five pieces, the last of them short.
var large, otherLarge = noise(1, rangedSize+1000), noise(2, rangedSize+1000)

func rangeOf(piece int) string {
	return fmt.Sprintf("bytes=%d-%d", piece*minPiece, min((piece+1)*minPiece, len(large))-1)
}

// forPiece answers the requests for one piece in its own way.
func forPiece(piece int, special, others http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") == rangeOf(piece) {
			special(w, r)
		} else {
			others(w, r)
		}
	}
}

// together answers nobody until n requests are waiting.
func together(n int, next http.HandlerFunc) http.HandlerFunc {
	var arrived atomic.Int32
	all := make(chan struct{})
	return func(w http.ResponseWriter, r *http.Request) {
		if int(arrived.Add(1)) == n {
			close(all)
		}
		select {
		case <-all:
			next(w, r)
		case <-r.Context().Done():
		}
	}
}

func (s *server) ranges() []string { return s.sent("Range", "X-Ms-Range") }

// namesOfLarge returns what the cache has for that content. Nothing is sealed on Windows.
func namesOfLarge() []string {
	return append(native.Pick([]string{sealName(digestOf(large))}, nil), contentName(digestOf(large)))
}

func TestALargeFileComesAsParallelRangesOfOneVersion(t *testing.T) {
	eachServer(t, func(b *bed, s *server) {
		s.answer(content(large), together(4, content(large)))
		b.wantContent(pinned(s.file("c/a"), large), large)
		want(b, slices.Sorted(slices.Values(s.ranges())), "", rangeOf(1), rangeOf(2), rangeOf(3), rangeOf(4))
		want(b, slices.Compact(s.sent("If-Match")), "", etagOf(large))
		want(b, b.reports[len(b.reports)-1:], Progress{Name: "a", Done: int64(len(large)), Total: int64(len(large))})
		want(b, b.cacheNames(), namesOfLarge()...)
	})
}

func TestWithoutRangesOrAStrongETagThereIsOneStream(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"no ETag":   tagged(large, ""),
		"weak ETag": tagged(large, `W/"a"`),
		"no ranges": withHeader("ETag", `"a"`, withHeader("Content-Length", fmt.Sprint(len(large)),
			func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, large) })),
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.web.answer(handler)
			b.wantContent(b.web.file("a"), large)
			want(t, b.web.ranges(), "")
		})
	}
}

func TestPiecesThatMayNotBelongTogetherAreNeverJoined(t *testing.T) {
	var requests atomic.Int32
	for name, later := range map[string]http.HandlerFunc{
		"changed":          content(otherLarge),
		"If-Match ignored": ignoring(content(otherLarge), "If-Match"),
		"ranges ignored":   ignoring(content(otherLarge), "Range", "If-Match"),
		"a new ETag each time": func(w http.ResponseWriter, r *http.Request) {
			tagged(otherLarge, fmt.Sprintf(`"%d"`, requests.Add(1)))(w, r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.blobs.answer(content(large), later)
			b.wantContent(b.blobs.file("c/a"), otherLarge)
			want(t, b.pauses)
		})
	}
}

func TestOnlyWhatIsMissingOfAPieceIsAskedForAgain(t *testing.T) {
	eachServer(t, func(b *bed, s *server) {
		s.answer(content(large), together(4, forPiece(2, cut(1000, content(large)), content(large))))
		b.wantContent(s.file("c/a"), large)
		want(b, s.ranges()[5:], fmt.Sprintf("bytes=%d-%d", 2*minPiece+1000, 3*minPiece-1))
		b.wantFailure(b.obstacles()[0], failure.DownloadFailed, "broke off")
	})
}

// interrupt leaves a download of large in the cache that lacks piece 2, as a reboot would.
func (b *bed) interrupt(file settings.File) {
	b.blobs.answer(content(large), together(4, forPiece(2, refuse(500, ""), content(large))))
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	err := b.fetcher().Ensure(ctx, file, digestOf(large), func(p Progress) {
		if p.Obstacle != nil {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		b.Fatalf("got %v", err)
	}
	check(b.fetcher().Prune([]settings.File{file}))
	b.boot = "second"
	b.blobs.answer(content(large))
}

func (b *bed) leftover(name func(string) string, file settings.File) string {
	return filepath.Join(b.cacheDir, name(partialKey(file)))
}

func TestALaterFetcherResumesWithANewSASAndNoSecretWasStored(t *testing.T) {
	b := newBed(t)
	file := b.blobs.file("c/a" + someSAS)
	b.interrupt(file)
	if stored := fmt.Sprint(b.cacheNames(), string(must(os.ReadFile(b.leftover(resumeName, file))))); strings.Contains(stored, "canary") || strings.Contains(stored, "127.0.0.1") {
		t.Errorf("stored %s", stored)
	}
	b.wantContent(b.blobs.file("c/a?sig=renewed"), large)
	want(t, b.blobs.ranges()[5:], rangeOf(2))
	want(t, b.cacheNames(), append(namesOfLarge(), indexName(file.URI))...)
}

func overwrite(path string, at int64) {
	file := must(os.OpenFile(path, os.O_WRONLY, 0))
	must(file.WriteAt([]byte("overwritten"), at))
	check(file.Close())
}

func TestWhatAnInterruptionLeftIsTrustedOnlyAsFarAsItIsRecorded(t *testing.T) {
	record := func(held string) func(*bed, string, string) {
		return func(_ *bed, _, record string) {
			check(os.WriteFile(record, fmt.Appendf(nil, `{"etag":%q,"size":%d,"held":[%s]}`, etagOf(large), len(large), held), 0o600))
		}
	}
	for name, damage := range map[string]func(b *bed, data, record string){
		"bytes beyond the record": func(_ *bed, data, _ string) { overwrite(data, 2*minPiece) },
		"no record":               func(_ *bed, data, record string) { overwrite(data, 0); check(os.Remove(record)) },
		"no data":                 func(_ *bed, data, _ string) { check(os.Remove(data)) },
		"short data":              func(_ *bed, data, _ string) { check(os.Truncate(data, 10)) },
		"half a record":           record(`{"from`),
		"spans out of order":      record(`{"from":9,"to":3000000},{"from":0,"to":5}`),
		"a span past the end":     record(`{"from":0,"to":99999999}`),
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			file := b.blobs.file("c/a")
			b.interrupt(file)
			damage(b, b.leftover(partialName, file), b.leftover(resumeName, file))
			b.wantContent(file, large)
		})
	}
}

func TestAFileThatChangedDuringARebootStartsOver(t *testing.T) {
	b := newBed(t)
	b.interrupt(b.blobs.file("c/a"))
	b.blobs.answer(content(otherLarge))
	b.wantContent(b.blobs.file("c/a"), otherLarge)
}

func TestAResumedFileThatMissesItsPinGetsASecondChance(t *testing.T) {
	b := newBed(t)
	file := pinned(b.blobs.file("c/a"), large)
	b.interrupt(file)
	overwrite(b.leftover(partialName, file), 0)
	b.wantContent(file, large)
}

func TestALargeFileWithTheWrongHashLeavesNothing(t *testing.T) {
	b := newBed(t)
	b.blobs.answer(content(large))
	b.wantRefusal(pinned(b.blobs.file("c/a"), "other"), failure.HashMismatch)
}

func TestAnUnfinishedFileGoesWhenItLeavesTheSettings(t *testing.T) {
	b := newBed(t)
	b.interrupt(b.blobs.file("c/a"))
	check(b.fetcher().Prune(nil))
	want(t, b.cacheNames())
}

func TestARecordListsOnlyBytesThatWereSynced(t *testing.T) {
	c := newCache(native.Machine(nil), t.TempDir(), "boot")
	part := c.newPartial("key")
	defer part.close(false)
	check(errors.Join(part.restart(), part.split("e", 10), part.writeAt([]byte("ab"), 0)))
	recorded := func() (r resumption) {
		_ = json.Unmarshal(must(os.ReadFile(c.path(resumeName("key")))), &r)
		return r
	}
	part.sync = func() error { return part.writeAt([]byte("cd"), 2) } // too late to be sure of
	check(part.record())
	want(t, recorded().Held, span{0, 2})

	part.sync = func() error { return io.ErrShortWrite }
	if part.record() == nil {
		t.Error("a failed sync went unnoticed")
	}
	want(t, recorded().Held, span{0, 2})
}

func TestSpansAndWhatTheyMissMakeUpTheFile(t *testing.T) {
	const units, unit = 40, minPiece / 3
	check(errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")))
	rapid.Check(t, func(t *rapid.T) {
		var held spans
		var model [units]int
		for range rapid.IntRange(0, 8).Draw(t, "spans") {
			from := rapid.Int64Range(0, units).Draw(t, "from")
			to := rapid.Int64Range(from, units).Draw(t, "to")
			held = held.with(span{from * unit, to * unit})
			for i := from; i < to; i++ {
				model[i] = 1
			}
		}
		var size int64
		for _, present := range model {
			size += int64(present) * unit
		}
		if !held.fit(units*unit) || held.size() != size || held.prefix() != int64(slices.Index(append(model[:], 0), 0))*unit {
			t.Fatalf("%v is not %v", held, model)
		}
		for _, piece := range held.missing(units * unit) {
			held, size = held.with(piece), size+piece.To-piece.From
		}
		if size != units*unit || held.prefix() != units*unit {
			t.Fatalf("%d bytes make %v", size, held)
		}
	})
}

func TestLanesGoToTheFileThatIsNeededSoonerAndNoFileGoesWithout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var l lanes
		sooner, later := &transfer{rank: 1}, &transfer{rank: 2}
		var releases []func()
		for range maxLanes + 1 {
			releases = append(releases, must(l.take(ctx, later)))
		}
		must(l.take(ctx, sooner))

		served := make(chan int, 2)
		var waiters sync.WaitGroup
		for _, waiter := range []*transfer{later, sooner} {
			waiters.Go(func() {
				if _, err := l.take(ctx, waiter); err == nil {
					served <- waiter.rank
				}
			})
			synctest.Wait()
		}
		releases[0]()
		synctest.Wait()
		cancel()
		waiters.Wait()
		want(t, []int{len(served), <-served}, 1, sooner.rank)
	})
}
