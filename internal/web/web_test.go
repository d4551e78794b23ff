package web

import (
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetryAfterIsReadWithinReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		date := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
		for value, wait := range map[string]time.Duration{
			"45": 45 * time.Second, date(time.Minute): time.Minute, date(-time.Minute): 0, "86400": maxRetryAfter, "-1": 0, "soon": 0,
		} {
			if got := retryAfter(http.Header{"Retry-After": {value}}); got != wait {
				t.Errorf("%q: got %v, want %v", value, got, wait)
			}
		}
	})
}

func TestASilentServerIsGivenUpOnButASlowServerOrReaderIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const patience = time.Minute
		connection, server := io.Pipe()
		body := &watchedBody{body: connection, patience: patience, cancel: func(cause error) { server.CloseWithError(cause) }}
		for range 3 {
			time.AfterFunc(patience-time.Second, func() { _, _ = server.Write([]byte("a")) })
			must(body.Read(make([]byte, 1)))
			time.Sleep(2 * patience)
		}
		start := time.Now()
		if _, err := body.Read(make([]byte, 1)); !errors.Is(err, Broken{errStalled}) || time.Since(start) != patience {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
