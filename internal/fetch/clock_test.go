package fetch

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
)

func TestDatesInAnAnswerGoByTheServersClock(t *testing.T) {
	for _, years := range []int{-5, 5} {
		now := time.Now().AddDate(years, 0, 0).UTC()
		dated := func(next http.HandlerFunc) http.HandlerFunc {
			return withHeader("Date", now.Format(http.TimeFormat), next)
		}
		b := newBed(t)
		b.blobs.answer(dated(withHeader("Retry-After", now.Add(45*time.Second).Format(http.TimeFormat), refuse(503, ""))), content("hello"))
		b.wantContent(b.blobs.file("c/a"), "hello")
		want(t, []time.Duration{b.pauses[0].Truncate(time.Second)}, 45*time.Second)

		b = newBed(t)
		b.blobs.answer(dated(refuse(403, "AuthenticationFailed")))
		sas := func(end time.Time) string { return "c/b?sig=canary&se=" + end.Format(time.RFC3339) }
		b.wantRefusal(b.blobs.file(sas(now.Add(-time.Hour))), failure.AccessDenied, "the SAS, which expired")
		b.wantRefusal(b.blobs.file(sas(now.Add(time.Hour))), failure.AccessDenied, "the SAS was refused")
	}
}

// The servers are outside the bubble, whose clock stands still while a request is under way.
func TestSeventySecondsOfGoneFromTheMetadataServiceAreOutlasted(t *testing.T) {
	b := newBed(t)
	var back atomic.Bool
	b.metadata.answer(func(w http.ResponseWriter, _ *http.Request) {
		if !back.Load() {
			w.WriteHeader(http.StatusGone)
			return
		}
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":"60"}`, someToken)
	})
	b.blobs.answer(withHeader("Connection", "close", content("hello")))
	synctest.Test(t, func(t *testing.T) {
		const outage, longestPause = 70 * time.Second, 30 * time.Second
		f := b.fetcher()
		defer f.config.Web.Close()
		f.pause, f.now = retry.Pause, time.Now
		start := time.Now()
		time.AfterFunc(outage, func() { back.Store(true) })
		digest, err := f.Digest(t.Context(), b.blobs.file("c/a"), true, b.report)
		if took := time.Since(start); err != nil || digest != digestOf("hello") || took < outage || took > outage+longestPause {
			t.Errorf("after %s: %q, %v", took, digest, err)
		}
	})
	b.wantFailure(b.obstacles()[0], failure.IdentityUnavailable, "410")
	if asked := len(b.metadata.seen()); asked > 15 || len(b.blobs.seen()) != 1 {
		t.Errorf("%d requests for a token, and %d for the blob", asked, len(b.blobs.seen()))
	}
}
