package fetch

import (
	"context"
	"sync/atomic"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
)

// fallback is a blob that is asked for without credentials when the identity gets nowhere.
type fallback struct {
	withIdentity, anonymous source
	// isPublic is set once an anonymous request has worked, so that a file's other ranges do not try the identity.
	isPublic atomic.Bool
}

func (f *fallback) open(ctx context.Context, r request) (*stream, error) {
	if f.isPublic.Load() {
		return f.anonymous.open(ctx, r)
	}
	s, first := f.withIdentity.open(ctx, r)
	if !blamesIdentity(first) {
		return s, first
	}
	s, second := f.anonymous.open(ctx, r)
	if second == nil {
		f.isPublic.Store(true)
	}
	onlySecondMayPass := isObstacle(second) && !isObstacle(first)
	if codeOf(second) == 0 || onlySecondMayPass {
		return s, second
	}
	// A private blob can look missing to an anonymous request, so the identity's trouble is the one to act on.
	why := failure.From(first)
	return nil, retry.Reworded(first, failure.New(why.Code, why.Advice, "%s\nWithout credentials: %s", why, failure.From(second)))
}

// identityOnly is a blob that nothing vouches for but the identity's access to it. Anyone can publish a public blob.
type identityOnly struct{ withIdentity source }

func (i identityOnly) open(ctx context.Context, r request) (*stream, error) {
	s, err := i.withIdentity.open(ctx, r)
	if !blamesIdentity(err) {
		return s, err
	}
	why := failure.From(err)
	return nil, retry.Reworded(err, failure.New(why.Code, why.Advice+" If the blob is public, give the file a sha256.", "%s", why))
}

func blamesIdentity(err error) bool {
	code := codeOf(err)
	return code == failure.AccessDenied || code == failure.IdentityUnavailable
}
