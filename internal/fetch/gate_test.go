package fetch

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

// busyHost throttles every request for a while, in simulated time.
type busyHost struct {
	busyFor, retryAfter time.Duration

	start time.Time
	mu    sync.Mutex
	asked []time.Duration
}

func (h *busyHost) open(context.Context, request) (*stream, error) {
	at := time.Since(h.start)
	h.mu.Lock()
	h.asked = append(h.asked, at)
	h.mu.Unlock()
	time.Sleep(30 * time.Millisecond)
	if at < h.busyFor {
		return nil, &retry.Obstacle{Failure: failure.New(failure.DownloadFailed, "Wait.", "busy"), Wait: h.retryAfter, Throttled: true}
	}
	return &stream{body: io.NopCloser(strings.NewReader("a")), total: 1}, nil
}

// serve runs downloads that start so far apart, and fails unless all succeed.
func (h *busyHost) serve(t *testing.T, downloads int, apart time.Duration) {
	h.start = time.Now()
	f := New(Config{Machine: native.Machine(nil), Settings: &settings.Settings{CommandToExecute: "true"}})
	var all sync.WaitGroup
	for i := range downloads {
		all.Go(func() {
			time.Sleep(time.Duration(i) * apart)
			transfer := must(f.newTransfer(settings.File{URI: "https://files.test/" + strconv.Itoa(i)}, nil))
			transfer.open = h.open
			if _, err := transfer.run(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func (h *busyHost) requestsBetween(from, to time.Duration) (n int) {
	for _, at := range h.asked {
		if from <= at && at < to {
			n++
		}
	}
	return n
}

func TestThrottledDownloadsProbeAsOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := &busyHost{busyFor: time.Minute}
		h.serve(t, 32, 0)
		// Each by itself would have asked about seven times more.
		if probes := h.requestsBetween(time.Millisecond, h.busyFor); probes < 2 || probes > 12 {
			t.Errorf("probed %d times: %v", probes, h.asked)
		}
		if late := h.requestsBetween(h.busyFor+45*time.Second, time.Hour); late > 0 {
			t.Errorf("%d downloads were slow to come back: %v", late, h.asked)
		}
	})
}

func TestOneDownloadsRetryAfterHoldsForAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := &busyHost{busyFor: time.Millisecond, retryAfter: 45 * time.Second}
		h.serve(t, 50, time.Second)
		want(t, []int{h.requestsBetween(0, h.retryAfter), len(h.asked)}, 1, 51)
	})
}

func TestAThrottlingHostIsNamedAndHoldsUpNoOther(t *testing.T) {
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		b := newBed(t)
		b.readOnly = true
		f := b.fetcher()
		b.blobs.answer(withHeader("Retry-After", "60", refuse(status, "")), content("hello"))
		_, err := f.Read(t.Context(), b.blobs.file("c/a"), nil)
		b.wantFailure(err, failure.DownloadFailed, strconv.Itoa(status))
		_, err = f.Read(t.Context(), b.blobs.file("c/b"+someSAS), nil)
		b.wantFailure(err, failure.DownloadFailed, "c/b", "throttling")
		must(f.Read(t.Context(), b.web.file("a"), nil))
		want(t, []int{len(b.blobs.seen())}, 1)
	}
}
