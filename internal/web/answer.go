package web

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/retry"
)

const maxRetryAfter = 10 * time.Minute

// HoldsContent reports whether an answer is 200 or 206. Any other has been read into memory, and need not be closed.
func HoldsContent(resp *http.Response) bool {
	return resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusPartialContent
}

// MayPass reports whether an answer with this status is worth another try.
func MayPass(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

// Busy returns the obstacle for an answer that is worth another try, with the pause that it asks for.
func Busy(status int, answer http.Header, why *failure.Error) *retry.Obstacle {
	throttled := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
	return &retry.Obstacle{Failure: why, Wait: retryAfter(answer), Throttled: throttled}
}

// retryAfter reads a number of seconds, or a date.
func retryAfter(answer http.Header) time.Duration {
	value := answer.Get("Retry-After")
	var wait time.Duration
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(value); err == nil {
		wait = date.Sub(ServerTime(answer))
	}
	return min(max(wait, 0), maxRetryAfter)
}

// ServerTime is when an answer was given by the server's clock, which its other dates go by. This machine's may be years off.
func ServerTime(answer http.Header) time.Time {
	if date, err := http.ParseTime(answer.Get("Date")); err == nil {
		return date
	}
	return time.Now()
}

var plainCode = lazy.Compile(`^\w{1,64}$`)

// StatusText names a status, by the first of the service's own error codes that is a plain word.
// It leaves out the server's reason phrase, which could be anything.
func StatusText(status int, codes ...string) string {
	for _, code := range codes {
		if plainCode.MatchString(code) {
			return strconv.Itoa(status) + " " + code
		}
	}
	return strings.TrimSpace(strconv.Itoa(status) + " " + http.StatusText(status))
}
