package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/reserve"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

const digits = "0123456789"

func TestADownloadResumesUnderIfMatch(t *testing.T) {
	eachServer(t, func(b *bed, s *server) {
		s.answer(cut(3, content(digits)), refuse(503, "ServerBusy"), cut(4, content(digits)), content(digits))
		b.wantContent(pinned(s.file("c/a"), digits), digits)
		tag := etagOf(digits)
		want(b, s.sent("Range", "X-Ms-Range", "If-Match"), "", "bytes=3-"+tag, "bytes=3-"+tag, "bytes=7-"+tag)
		want(b, b.reports[len(b.reports)-1:], Progress{Name: "a", Done: 10, Total: 10})
	})
}

func TestADownloadStartsOverUnlessTheRestIsKnownToFit(t *testing.T) {
	const letters = "abcdefghij"
	tag := etagOf(digits)
	part := func(span, text string) http.HandlerFunc {
		return withHeader("ETag", tag, withHeader("Content-Range", span, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusPartialContent)
			fmt.Fprint(w, text)
		}))
	}
	for name, c := range map[string]struct {
		etag   string
		second http.HandlerFunc
	}{
		"changed":          {tag, content(letters)},
		"ranges ignored":   {tag, ignoring(content(letters), "Range", "If-Match")},
		"If-Match ignored": {tag, ignoring(content(letters), "If-Match")},
		"shrunk":           {tag, tagged("a", tag)},
		"another size":     {tag, part("bytes 3-4/5", "xx")},
		"another range":    {tag, part("bytes 5-9/10", "xxxxx")},
		"no range":         {tag, part("", "xxxxxxx")},
		"no ETag":          {"", tagged(letters, "")},
		"weak ETag":        {`W/"a"`, ignoring(tagged(letters, `W/"a"`), "If-Match")},
	} {
		t.Run(name, func(t *testing.T) {
			eachServer(t, func(b *bed, s *server) {
				s.answer(cut(3, tagged(digits, c.etag)), c.second, content(letters))
				b.wantContent(s.file("c/a"), letters)
			})
		})
	}
}

func TestARangeThatEndsEarlyIsNotTakenForTheWhole(t *testing.T) {
	eachServer(t, func(b *bed, s *server) {
		s.answer(cut(3, content(digits)), func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set("Range", "bytes=3-5")
			content(digits)(w, r)
		}, content(digits))
		b.wantContent(s.file("c/a"), digits)
	})
}

func TestBytesArriveAsTheyAreStored(t *testing.T) {
	eachServer(t, func(b *bed, s *server) {
		s.answer(withHeader("Content-Encoding", "gzip", content("as stored")), content(""))
		b.wantContent(s.file("c/a"), "as stored")
		b.wantContent(s.file("c/empty"), "")
	})
}

func TestAWrongHashFailsAtOnceAndGivesBoth(t *testing.T) {
	eachServer(t, func(b *bed, s *server) {
		b.wantRefusal(pinned(s.file("c/a"+someSAS), "other"), failure.HashMismatch, digestOf("hello"), digestOf("other"))
	})
}

func TestWhatMayPassIsRetriedWithoutShowingASecret(t *testing.T) {
	eachServer(t, func(b *bed, s *server) {
		troubles := []http.HandlerFunc{
			raw(""), raw("GET_/c/a" + someSAS + "\r\n\r\n"), raw("HTTP/1.1 503 canary\r\nConnection: close\r\n\r\n"),
			redirect("https://user:canary@127.0.0.1:port/" + someSAS),
			refuse(408, ""), refuse(429, ""), refuse(500, ""), refuse(502, ""), refuse(504, ""),
		}
		s.answer(append(troubles, content("hello"))...)
		b.wantContent(s.file("c/a"+someSAS), "hello")
		if len(b.obstacles()) != len(troubles) {
			b.Errorf("met %v", b.obstacles())
		}
		for _, met := range b.obstacles() {
			b.wantFailure(met, failure.DownloadFailed, "/c/a")
		}
	})
}

func TestPausesGrowToACapAndStartOverAfterProgress(t *testing.T) {
	b := newBed(t)
	again := cut(3, tagged(digits, ""))
	b.web.answer(append(slices.Repeat([]http.HandlerFunc{again}, 10), cut(4, tagged(digits, "")), content(digits))...)
	b.wantContent(b.web.file("a"), digits)
	first, capped, last := b.pauses[0], b.pauses[6:10], b.pauses[10]
	if first >= time.Second || last >= time.Second || slices.Min(capped) < 10*time.Second || slices.Max(capped) > 30*time.Second {
		t.Errorf("paused %v", b.pauses)
	}
	if slices.Min(capped) == slices.Max(capped) {
		t.Errorf("there is no jitter in %v", capped)
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	b := newBed(t)
	b.blobs.answer(withHeader("Retry-After", "45", refuse(429, "")), content("hello"))
	b.wantContent(b.blobs.file("c/a"), "hello")
	want(t, []time.Duration{b.pauses[0].Truncate(time.Second)}, 45*time.Second)
}

func TestAnObstacleStaysUntilBytesFlowOrTheFileIsKnown(t *testing.T) {
	b := newBed(t)
	blocked := func() (states []bool) {
		for _, p := range b.reports {
			states = append(states, p.Obstacle != nil)
		}
		return states
	}
	b.web.answer(refuse(503, ""), cut(0, content("hello")), content("hello"))
	b.wantContent(b.web.file("a"), "hello")
	want(t, blocked(), false, true, true, false, false)

	b.reports = nil
	b.web.answer(refuse(503, ""), content("hello"))
	b.wantContent(b.web.file("a"), "hello")
	want(t, blocked(), false, true, false)
}

func TestAnEndedContextEndsARequestAndLeavesNothing(t *testing.T) {
	eachServer(t, func(b *bed, s *server) {
		ctx, cancel := context.WithCancel(b.Context())
		s.answer(cut(3, content(digits)), func(_ http.ResponseWriter, r *http.Request) {
			cancel()
			<-r.Context().Done()
			panic(http.ErrAbortHandler) // or an empty 200 could reach the client as it hangs up
		})
		_, err := b.fetcher().Digest(ctx, s.file("c/a"+someSAS), true, b.report)
		if !errors.Is(err, context.Canceled) || isFailure(err) || len(b.obstacles()) != 1 {
			b.Errorf("got %v after %v", err, b.obstacles())
		}
		b.wantNoSecret(failure.From(err))
		want(b, b.cacheNames())
	})
}

func TestACacheThatCannotBeWrittenIsNotRetried(t *testing.T) {
	b := newBed(t)
	check(os.WriteFile(filepath.Dir(b.cacheDir), nil, 0o600))
	_, err := b.get(b.web.file("a"))
	b.wantFailure(failure.From(err), failure.MachineError, "cannot store", native.Pick("not a directory", "mkdir"))
	want(t, b.pauses)
}

// transferFrom returns a transfer that takes real pauses, for a test in simulated time.
func transferFrom(open source, report func(Progress)) *transfer {
	f := New(Config{Machine: native.Machine(nil), Settings: &settings.Settings{CommandToExecute: "true"}})
	t := must(f.newTransfer(settings.File{URI: "https://files.test/a"}, report))
	t.open = open
	return t
}

func TestRetriesLastExactlyAsLongAsTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), settings.DefaultDeadline)
		defer cancel()
		start := time.Now()
		_, err := transferFrom(func(context.Context, request) (*stream, error) {
			return nil, web.Unreachable(failure.DownloadFailed, "download "+"a", io.EOF)
		}, nil).run(ctx)
		if took := time.Since(start); !errors.Is(err, context.DeadlineExceeded) || took != settings.DefaultDeadline {
			t.Errorf("got %v after %v", err, took)
		}
	})
}

// diskFiller is a body during which the disk under a download becomes full.
type diskFiller struct{ *transfer }

func (d diskFiller) Read(p []byte) (int, error) {
	check(d.part.file.Close())
	d.part.file = must(os.OpenFile(native.FullDevice, os.O_WRONLY, 0))
	return copy(p, "hello"), io.EOF
}

func TestAFullDiskIsNotRetried(t *testing.T) {
	b := newBed(t)
	f := b.fetcher()
	transfer := must(f.newTransfer(b.web.file("a"), nil))
	transfer.open = func(context.Context, request) (*stream, error) {
		return &stream{body: io.NopCloser(diskFiller{transfer}), total: -1}, nil
	}
	_, err := f.download(t.Context(), transfer)
	if !reserve.Full(err) || len(b.pauses) > 0 {
		t.Errorf("got %v after the pauses %v", err, b.pauses)
	}
}

func TestALargeFileIsNotHeldInMemory(t *testing.T) {
	eachServer(t, func(b *bed, s *server) {
		const size = 48 << 20 // well above what its connections take
		s.answer(content(strings.Repeat("x", size)))
		f := b.fetcher()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		must(f.Digest(b.Context(), s.file("c/a"), true, nil))
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/2 {
			b.Errorf("allocated %d bytes", allocated)
		}
	})
}
