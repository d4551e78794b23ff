package identity

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/afterboot/afterboot/internal/retry"
)

const (
	// failureSpacing keeps callers that all try again to half of the metadata service's 20 requests a second.
	failureSpacing = 100 * time.Millisecond
	// renewalMargin is how long before its end a token is replaced.
	renewalMargin = 5 * time.Minute
)

// audience is one kind of token.
type audience struct {
	turn *semaphore.Weighted // held by the caller that asks, or looks at last
	last outcome
}

// outcome is how a request for a token ended. It is zero before the first.
type outcome struct {
	token token
	err   error
	ended time.Time
}

// Token returns a token for the resource, the last one while it lasts, or else by one request that concurrent callers share.
// Until a Retry-After has passed, the failure that came with it is given again without a request.
// The error is a *retry.Obstacle, a final *failure.Error, or wraps the context's error.
func (c *Client) Token(ctx context.Context, resource string) (string, error) {
	arrived := c.Now()
	found, _ := c.audiences.LoadOrStore(resource, &audience{turn: semaphore.NewWeighted(1)})
	shared := found.(*audience)
	if shared.turn.Acquire(ctx, 1) != nil {
		return "", c.cutShort(ctx)
	}
	defer shared.turn.Release(1)

	last := shared.last
	now := c.Now()
	if last.ended.After(arrived) || last.hasLastingToken(now) {
		return last.token.text, last.err
	}
	if refusal, ok := errors.AsType[*retry.Obstacle](last.err); ok && refusal.Wait > now.Sub(last.ended) {
		return "", &retry.Obstacle{Failure: refusal.Failure, Wait: refusal.Wait - now.Sub(last.ended)}
	}
	retry.Pause(ctx, last.spacing(now))
	issued, err := c.ask(ctx, resource)
	if ctx.Err() != nil {
		return "", c.cutShort(ctx) // which says nothing to the other callers
	}
	shared.last = outcome{token: issued, err: err, ended: c.Now()}
	return issued.text, err
}

func (c *Client) cutShort(ctx context.Context) error {
	return fmt.Errorf("cannot get a token for %s: %w", c, ctx.Err())
}

func (o outcome) hasLastingToken(now time.Time) bool {
	// Only the wall clock counts the time for which a VM hibernates, and only the other cannot be set back.
	age := max(now.Sub(o.ended), now.Round(0).Sub(o.ended))
	return age < o.token.lifetime-renewalMargin
}

// spacing returns how long the next request must wait.
func (o outcome) spacing(now time.Time) time.Duration {
	if o.err == nil {
		return 0
	}
	return o.ended.Add(failureSpacing).Sub(now)
}
