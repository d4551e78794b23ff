package fetch

import (
	"context"
	"sync/atomic"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
)

// fallback is a blob that is read by managed identity, and then without credentials if the identity gets nowhere.
type fallback struct {
	withIdentity source
	// anonymous is nil if nothing vouches for the blob but the identity's access to it. Anyone can publish a public blob.
	anonymous source
	// isPublic is set once an anonymous request has worked, so that a file's other ranges do not try the identity.
	isPublic atomic.Bool
}

func (f *fallback) open(ctx context.Context, r request) (*stream, error) {
	if f.isPublic.Load() {
		return f.anonymous.open(ctx, r)
	}
	s, first := f.withIdentity.open(ctx, r)
	if !failure.Has(first, failure.AccessDenied) && !failure.Has(first, failure.IdentityUnavailable) {
		return s, first
	}
	why := failure.From(first)
	if f.anonymous == nil {
		return nil, retry.Reworded(first, failure.New(why.Code, why.Advice+" If the blob is public, give the file a sha256.", "%s", why))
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
	return nil, retry.Reworded(first, failure.New(why.Code, why.Advice, "%s\nWithout credentials: %s", why, failure.From(second)))
}
