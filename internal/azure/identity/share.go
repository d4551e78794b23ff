package identity

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/afterboot/afterboot/internal/retry"
)

const (
	// failureSpacing keeps callers that all try again to half of the metadata service's 20 requests a second.
	failureSpacing = 100 * time.Millisecond
	maxRetryAfter  = 10 * time.Minute
	// renewalMargin is how long before its end a token is replaced.
	renewalMargin = 5 * time.Minute
)

// call is one request for a token, on behalf of all who want that token while it lasts.
type call struct {
	done chan struct{}
	// The rest is set when done is closed.
	token     token
	err       error
	abandoned bool // its caller's context ended, which says nothing to the others
	ended     time.Time
}

// Token returns a token for the audience, the last one while it lasts, or else by one request that concurrent callers share.
// Until a Retry-After has passed, the failure that came with it is given again without a request.
// The error is a *TransientError, a final *failure.Error, or wraps the context's error.
func (c *Client) Token(ctx context.Context, audience string) (string, error) {
	for ctx.Err() == nil {
		c.mu.Lock()
		last := c.calls[audience]
		if last != nil && last.ended.IsZero() {
			c.mu.Unlock()
			select {
			case <-ctx.Done():
			case <-last.done:
				if !last.abandoned {
					return last.token.text, last.err
				}
			}
			continue
		}
		if last.hasLastingToken(c.Now()) {
			c.mu.Unlock()
			return last.token.text, nil
		}
		if err := last.standingRefusal(c.Now()); err != nil {
			c.mu.Unlock()
			return "", err
		}
		next := &call{done: make(chan struct{})}
		c.calls[audience] = next
		c.mu.Unlock()
		c.lead(ctx, audience, next, last.spacing(c.Now()))
		return next.token.text, next.err
	}
	return "", c.cutShort(ctx)
}

func (c *Client) lead(ctx context.Context, audience string, next *call, after time.Duration) {
	if retry.Sleep(ctx, after) != nil {
		next.err = c.cutShort(ctx)
	} else {
		next.token, next.err = c.ask(ctx, audience)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	next.abandoned, next.ended = ctx.Err() != nil, c.Now()
	close(next.done)
}

func (c *Client) cutShort(ctx context.Context) error {
	return fmt.Errorf("cannot get a token for %s: %w", c, ctx.Err())
}

// hasLastingToken reports whether a call, which may be nil, got a token that is still good for a while.
func (c *call) hasLastingToken(now time.Time) bool {
	if c == nil || c.err != nil {
		return false
	}
	// Only the wall clock counts the time for which a VM hibernates, and only the other cannot be set back.
	age := max(now.Sub(c.ended), now.Round(0).Sub(c.ended))
	return age < c.token.lifetime-renewalMargin
}

// spacing returns how long the call after this one, which may be nil, must wait.
func (c *call) spacing(now time.Time) time.Duration {
	if c == nil || c.err == nil {
		return 0
	}
	return c.ended.Add(failureSpacing).Sub(now)
}

// standingRefusal returns the failure of a call, which may be nil, with what is left of its Retry-After, if any is.
func (c *call) standingRefusal(now time.Time) error {
	if c == nil {
		return nil
	}
	refusal, ok := errors.AsType[*TransientError](c.err)
	if !ok {
		return nil
	}
	seconds, _ := strconv.ParseUint(refusal.RetryAfter, 10, 32)
	left := c.ended.Add(min(time.Duration(seconds)*time.Second, maxRetryAfter)).Sub(now)
	if left <= 0 {
		return nil
	}
	return &TransientError{Failure: refusal.Failure, RetryAfter: strconv.Itoa(int((left + time.Second - 1) / time.Second))}
}
