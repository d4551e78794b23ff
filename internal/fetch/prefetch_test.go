package fetch

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

func echoPath(w http.ResponseWriter, r *http.Request) { content(r.URL.Path)(w, r) }

func (s *server) files(n int) (files []settings.File) {
	for i := range n {
		files = append(files, s.file("c/"+strconv.Itoa(i)))
	}
	return files
}

func (b *bed) prefetch(f *Fetcher, update string, files ...settings.File) {
	var wants []Want
	for _, file := range files {
		wants = append(wants, Want{File: file, Recheck: true})
	}
	b.Cleanup(f.Prefetch(b.Context(), update, wants))
}

// awaitFlight waits, without joining it, until a file's flight is as wanted.
func (b *bed) awaitFlight(f *Fetcher, file settings.File, ready func(*flight) bool) {
	found, _ := f.flights.Load(flightKey(file))
	fl := found.(*flight)
	fl.mu.Lock()
	defer fl.mu.Unlock()
	for !ready(fl) {
		fl.changed.await(b.Context(), &fl.mu, nil)
	}
}

// fetchAhead returns a Fetcher whose prefetch of the files has ended.
func (b *bed) fetchAhead(update string, files ...settings.File) *Fetcher {
	f := b.fetcher()
	b.prefetch(f, update, files...)
	for _, file := range files {
		b.awaitFlight(f, file, hasEnded)
	}
	return f
}

func hasEnded(fl *flight) bool { return fl.ended }

// reach does what a step does, and checks what it gets.
func (b *bed) reach(f *Fetcher, file settings.File, text string) {
	b.Helper()
	digest, err := f.Digest(b.Context(), file, true, b.report)
	if err == nil {
		err = f.Ensure(b.Context(), file, digest, b.report)
	}
	if err != nil || digest != digestOf(text) {
		b.Fatalf("got %s, %v; want the digest of %.40q", digest, err, text)
	}
}

func TestFilesAreFetchedAheadAtOnceAndOnlyOnce(t *testing.T) {
	b := newBed(t)
	b.web.answer(together(maxFiles, echoPath))
	files := b.web.files(maxFiles + 3)
	files[1] = pinned(files[1], "/c/1")
	f := b.fetchAhead("u", append(files, files...)...)
	for i, file := range files {
		b.reach(f, file, "/c/"+strconv.Itoa(i))
	}
	want(t, []int{len(b.web.seen())}, len(files))
}

func TestAStepDoesNotQueueBehindOtherFiles(t *testing.T) {
	b := newBed(t)
	files, busy := b.web.files(maxFiles+1), make(chan struct{}, maxFiles+1)
	b.web.answer(func(_ http.ResponseWriter, r *http.Request) {
		busy <- struct{}{}
		<-r.Context().Done()
	})
	f := b.fetcher()
	b.prefetch(f, "u", files...)
	for range maxFiles {
		<-busy
	}
	b.web.answer(echoPath)
	b.reach(f, files[maxFiles], "/c/"+strconv.Itoa(maxFiles))
	want(t, []int{len(b.web.seen())}, len(files))
}

func TestAnUnchangedFileCostsOneRequestPerUpdateAndAPinnedOneNone(t *testing.T) {
	b := newBed(t)
	file, pin := b.web.file("a"), pinned(b.blobs.file("c/a"), "pin")
	b.blobs.answer(content("pin"))
	for _, update := range []string{"one", "one", "two", "two"} { // with a reboot in each
		f := b.fetchAhead(update, file, pin)
		b.reach(f, file, "hello")
		b.reach(f, file, "hello")
		b.reach(f, pin, "pin")
	}
	want(t, b.web.sent("If-None-Match"), "", etagOf("hello"))
	want(t, b.blobs.sent("If-None-Match"), "")
}

func TestAnOverwrittenBlobIsSeenAtTheNextUpdateOrAtOnceIfPinned(t *testing.T) {
	b := newBed(t)
	file, pin := b.web.file("a"), pinned(b.web.file("b"), "overwritten")
	f := b.fetchAhead("one", file, pin)
	b.web.answer(content("overwritten"))
	b.reach(f, file, "hello")
	b.reach(f, pin, "overwritten")
	b.reach(b.fetchAhead("two", file), file, "overwritten")
}

func TestAStepJoinsItsDownloadAndSeesItsObstacle(t *testing.T) {
	b := newBed(t)
	f, file, joined, seen := b.fetcher(), b.web.file("a"), make(chan struct{}), make(chan struct{})
	after := func(event chan struct{}, next http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { <-event; next(w, r) }
	}
	b.web.answer(after(joined, refuse(500, "")), after(seen, content("hello")))
	b.prefetch(f, "u", file)
	b.awaitFlight(f, file, func(fl *flight) bool {
		if !fl.heard.IsZero() {
			fl.heard = time.Now().Add(time.Hour) // however slow this machine is
		}
		return !fl.heard.IsZero()
	})
	join, see := sync.OnceFunc(func() { close(joined) }), sync.OnceFunc(func() { close(seen) })
	must(f.Digest(t.Context(), file, true, func(p Progress) {
		if join(); p.Obstacle != nil {
			b.wantFailure(p.Obstacle, failure.DownloadFailed, "500")
			see()
		}
	}))
	want(t, []int{len(b.web.seen())}, 2)
}

func TestAFailedPrefetchIsTriedAfreshByItsStep(t *testing.T) {
	for status, tries := range map[int]int{404: 1, 403: 1, 500: maxObstaclesAhead} {
		b := newBed(t)
		b.web.answer(refuse(status, ""))
		f := b.fetchAhead("u", b.web.file("a"))
		b.web.answer(content("hello"))
		b.reach(f, b.web.file("a"), "hello")
		want(t, []int{len(b.web.seen()), len(b.obstacles())}, tries+1, 0)
	}
}

func TestAStepDoesNotSitOutAPrefetchsPause(t *testing.T) {
	b := newBed(t)
	f, file := b.fetcher(), b.web.file("a")
	f.pause = func(ctx context.Context, _ time.Duration) { <-ctx.Done() }
	b.web.answer(refuse(500, ""), content("hello"))
	b.prefetch(f, "u", file)
	b.awaitFlight(f, file, func(fl *flight) bool { return fl.progress.Obstacle != nil })
	b.reach(f, file, "hello")
	want(t, b.obstacles())
}

func TestAStepDoesNotWaitForASilentPrefetch(t *testing.T) {
	b := newBed(t)
	f, file, asked := b.fetcher(), b.web.file("a"), make(chan struct{})
	b.web.answer(func(_ http.ResponseWriter, r *http.Request) { close(asked); <-r.Context().Done() }, content("hello"))
	b.prefetch(f, "u", file)
	<-asked
	b.awaitFlight(f, file, func(fl *flight) bool { fl.heard = fl.heard.Add(-2 * joinPatience); return true })
	b.reach(f, file, "hello")
	want(t, b.obstacles())
}

func TestAnAuthorityThatAStepAddsIsSeen(t *testing.T) {
	b := newBed(t)
	b.settings.CACertificates, b.env["SSL_CERT_FILE"] = nil, filepath.Join(t.TempDir(), "ca.pem")
	f := b.fetchAhead("u", b.blobs.file("c/a"))
	want(t, b.cacheNames())
	check(os.WriteFile(b.env["SSL_CERT_FILE"], []byte(b.blobs.authority()), 0o600))
	b.reach(f, b.blobs.file("c/a"), "hello")
}

func TestALargeFileWaitsForItsStepIfThereIsNoRoom(t *testing.T) {
	for name, shrink := range map[string]func(*cache){
		"in the cache": func(c *cache) { c.bound = int64(len(large)) - 1 },
		"on the disk":  func(c *cache) { c.spare = math.MaxInt64 },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			f, file := b.fetcher(), pinned(b.web.file("a"), large)
			shrink(f.cache)
			b.web.answer(content(large))
			b.prefetch(f, "u", file)
			b.awaitFlight(f, file, hasEnded)
			want(t, b.cacheNames())
			b.reach(f, file, large)
		})
	}
}

func TestTheSettingsFilesAreKeptBeyondTheBoundAndThatIsSaid(t *testing.T) {
	b := newBed(t)
	f, file := b.fetcher(), pinned(b.web.file("a"), "hello")
	b.reach(f, file, "hello")
	f.cache.bound = 4
	if err := f.Prune([]settings.File{file}); err == nil || !strings.Contains(err.Error(), "within 4 B: the files of the settings take 5 B") {
		t.Errorf("got %v", err)
	}
	want(t, b.cacheNames(), contentName(file.SHA256))
}

func TestAStepsFilesComeAtOnceOnOneToken(t *testing.T) {
	b := newBed(t)
	// The SDK's cache outlasts this test, so the token is for an identity of its own.
	b.settings.ManagedIdentity.ClientID = strconv.FormatInt(time.Now().UnixNano(), 10)
	b.metadata.answer(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":"3600"}`, someToken)
	})
	b.blobs.answer(together(8, echoPath))
	digests := must(b.fetcher().DigestAll(t.Context(), b.blobs.files(8), true, b.report))
	for i, digest := range digests {
		want(t, []string{digest}, digestOf("/c/"+strconv.Itoa(i)))
	}
	want(t, []int{len(b.metadata.seen())}, 1)
	if !slices.IsSortedFunc(b.reports, func(a, b Progress) int { return strings.Compare(a.Name, b.Name) }) {
		t.Errorf("progress jumps about: %v", b.reports)
	}
}

func TestTheFirstFailureInOrderIsReportedAndEndsTheRest(t *testing.T) {
	failed := make(chan struct{})
	err := asIfInTurn(t.Context(), 4, nil, func(ctx context.Context, i int, _ func(Progress)) error {
		switch i {
		case 0:
			return nil
		case 1:
			<-failed
		case 2:
			defer close(failed)
		case 3:
			<-ctx.Done()
		}
		return fmt.Errorf("task %d", i)
	})
	want(t, []string{fmt.Sprint(err)}, "task 1")
}

func TestTheLastWordOnADownloadThatRunsOutOfTimeIsItsObstacle(t *testing.T) {
	for name, pin := range map[string]string{"unpinned": "", "pinned": digestOf("a")} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			joined := make(chan struct{})
			b.web.answer(func(w http.ResponseWriter, r *http.Request) { <-joined; refuse(502, "")(w, r) })
			file, f := b.web.file("c/a"), b.fetcher()
			file.SHA256 = pin
			b.prefetch(f, "1", file)
			b.awaitFlight(f, file, func(fl *flight) bool { return !fl.heard.IsZero() })

			ctx, expire := context.WithCancel(t.Context())
			defer expire()
			var last Progress
			join := sync.OnceFunc(func() { close(joined) })
			report := func(p Progress) {
				if join(); p.Obstacle != nil {
					expire()
				}
				last = p
			}
			digest, err := f.Digest(ctx, file, true, report)
			if err == nil {
				err = f.Ensure(ctx, file, digest, report)
			}
			if err == nil || last.Obstacle == nil {
				t.Errorf("got %v after %+v", err, last)
			}
		})
	}
}
