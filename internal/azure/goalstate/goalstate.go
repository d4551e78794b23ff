// Package goalstate reads one extension's settings from the platform, as the guest agent would
// but without waiting for it.
//
// It only ever reads, and keeps keys and plaintext in memory. Where it cannot be sure that the
// agent would run the settings now, it declines: `enable` still comes.
package goalstate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

// patience is how long the HostGAPlugin must have failed before a fetch does without it. Until
// then, the WireServer's settings may be ones that the plugin's have replaced.
const patience = 5 * time.Second

// Goal is the extension's settings. [settings.Sections.JSON] gives the same bytes for them as for
// the N.settings file that the agent will write.
type Goal struct {
	Sequence int
	Sections settings.Sections
}

// Declined means that the platform answered, and that the extension must be left to the agent.
type Declined struct{ Reason string }

func (d *Declined) Error() string { return d.Reason }

func decline(format string, args ...any) error {
	return &Declined{Reason: fmt.Sprintf(format, args...)}
}

// Client fetches the settings of one extension, for one goroutine at a time.
type Client struct {
	extension    string
	platform     *platform
	keys         <-chan *transportKey
	transportKey *transportKey // the first of keys, once one is needed

	vmSettingsOutage, profileOutage outage
}

// New returns a client for the extension of that name, in any case. It starts making the transport
// key, which takes longer than all the requests together.
func New(extension string, getenv func(string) string) *Client {
	return &Client{extension: extension, platform: newPlatform(getenv), keys: searchForKeys()}
}

// Fetch tries once, for a bounded time. Its error is a [*Declined] or a [*retry.Obstacle].
func (c *Client) Fetch(ctx context.Context) (Goal, error) {
	goal, err := c.fetch(ctx)
	if err == nil {
		return goal, nil
	}
	if declined, ok := errors.AsType[*Declined](err); ok {
		return Goal{}, declined
	}
	why := failure.New(failure.SettingsUnreadable, "The guest agent brings the settings if early start cannot.", "%v", err)
	return Goal{}, &retry.Obstacle{Failure: why, Wait: waitAfter(err), Unconnected: web.IsUnconnected(err)}
}

func (c *Client) fetch(ctx context.Context) (Goal, error) {
	vm, err := c.platform.instance(ctx)
	if err != nil {
		return Goal{}, err
	}
	current, err := c.current(ctx, vm)
	if err != nil {
		return Goal{}, err
	}
	order, err := current.order(c.extension)
	if err != nil {
		return Goal{}, err
	}

	var hold errgroup.Group
	hold.Go(func() error { return c.checkHold(ctx, vm, current) })
	protected, err := c.open(ctx, vm, order)
	goal := Goal{Sequence: order.sequence, Sections: settings.Sections{Public: order.public, Protected: protected}}
	return goal, cmp.Or(hold.Wait(), err)
}

// current asks both channels, and chooses between them as the agent does.
func (c *Client) current(ctx context.Context, vm instance) (*listing, error) {
	var requests sync.WaitGroup
	var fastTrack *listing
	var pluginErr error
	requests.Go(func() { fastTrack, pluginErr = c.platform.vmSettings(ctx, vm) })
	fabric, err := c.platform.extensionsConfig(ctx, vm)
	requests.Wait()

	lasting := c.vmSettingsOutage.note(pluginErr)
	switch {
	case err != nil:
		return nil, err
	case pluginErr != nil && !lasting:
		return nil, pluginErr
	case fastTrack != nil && fastTrack.ticks > fabric.ticks:
		return fastTrack, nil
	}
	return fabric, nil
}

func (c *Client) checkHold(ctx context.Context, vm instance, current *listing) error {
	onHold := current.onHold
	if current.profile != "" {
		var err error
		onHold, err = c.platform.profileOnHold(ctx, vm, current.profile)
		if lasting := c.profileOutage.note(err); lasting || hasStatus(err, http.StatusNotFound) {
			return decline("cannot tell whether extensions are on hold: %v", err)
		}
		if err != nil {
			return err
		}
	}
	if onHold {
		return decline("extensions are on hold")
	}
	return nil
}

// outage is a request to the HostGAPlugin that has failed every time since some moment.
type outage struct{ since time.Time }

// note takes the latest outcome, and reports whether the outage has outlasted our patience.
// A 410 is no failure: the plugin works, and asks for the goal state to be read again.
func (o *outage) note(err error) (lasting bool) {
	switch {
	case err == nil || hasStatus(err, http.StatusGone):
		o.since = time.Time{}
		return false
	case o.since.IsZero():
		o.since = time.Now()
	}
	return time.Since(o.since) >= patience
}
