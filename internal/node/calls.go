package node

import (
	"context"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

const (
	retryEvery = time.Second
	tryTimeout = 10 * time.Second
	// shortTry is for a call that nothing should wait for.
	shortTry = 2 * time.Second
	// refusalGrace lets a role binding, or the Node authorizer's view of a new node, catch up.
	refusalGrace = 3 * time.Second
)

// call is one try at the Node.
type call func(context.Context, Node) error

// method returns the call of one of Node's methods.
func method(m func(Node, context.Context) error) call {
	return func(ctx context.Context, n Node) error { return m(n, ctx) }
}

// lockCalls keeps calls in order: the pass and the worker each finish what they have begun before the other goes on.
func (k *Keeper) lockCalls() (unlock func()) {
	k.callLock <- struct{}{}
	return func() { <-k.callLock }
}

// try makes one call, for a caller that holds callLock.
func (k *Keeper) try(spec settings.Kubernetes, call call) error {
	return k.tryFor(tryTimeout, spec, call)
}

// lockAndTry is try for a caller that does not.
func (k *Keeper) lockAndTry(spec settings.Kubernetes, call call) error {
	defer k.lockCalls()()
	return k.try(spec, call)
}

// tryFor never cancels a call: a write that was given up on could still land, after one that should follow it.
func (k *Keeper) tryFor(timeout time.Duration, spec settings.Kubernetes, call call) error {
	return k.throttle.run(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		return k.connectAndCall(ctx, spec, call)
	})
}

// throttle honours Retry-After. Until that has passed it makes no call, and gives the error that came with it again.
type throttle struct {
	err   error
	until time.Time
}

func (t *throttle) run(makeCall func() error) error {
	if time.Now().Before(t.until) {
		return t.err
	}
	t.err = makeCall()
	t.until = time.Now().Add(retry.WaitAfter(t.err))
	return t.err
}

// connectAndCall begins with getting the credential, so a vault that is out of reach is waited for just as an API server is.
func (c Config) connectAndCall(ctx context.Context, spec settings.Kubernetes, call call) error {
	config, err := c.config(ctx, spec)
	if err != nil {
		return err
	}
	return call(ctx, c.Cluster(config))
}

// spec returns the kubernetes key, or else just a way to the Node.
func (c Config) spec() settings.Kubernetes {
	if c.Wanted == nil {
		return c.borrowedWay
	}
	return *c.Wanted
}

func (c Config) hasKubelet() bool { return c.Cluster(c.withoutSecret(c.spec())).HasKubelet() }

// asKubelet returns the way to the Node for all but a hold. The second credential only stands in for a kubelet's that is missing.
func (c Config) asKubelet() settings.Kubernetes {
	spec := c.spec()
	spec.TokenFile = ""
	if spec.KubeconfigSecret != "" && c.hasKubelet() {
		spec.KubeconfigSecret = ""
	}
	return spec
}

// refuses tells an answer that waiting will not change.
func refuses(err error) bool {
	return failure.Has(err, failure.KubernetesDenied) || failure.Has(err, failure.HoldFailed)
}

// meansNoPods tells a refusal to list pods that is as good as an empty list:
// the second credential need not list them, and without a kubelet none has run.
func meansNoPods(err error, hasKubelet bool) bool { return refuses(err) && !hasKubelet }

// streak measures for how long something has been so without a break.
type streak struct{ since time.Time }

func (s *streak) measure(isSo bool) time.Duration {
	if !isSo {
		s.since = time.Time{}
		return 0
	}
	if s.since.IsZero() {
		s.since = time.Now()
	}
	return time.Since(s.since)
}
