package goalstate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
)

const (
	wireVariable   = "AFTERBOOT_WIRESERVER_ENDPOINT"
	pluginVariable = "AFTERBOOT_HOSTPLUGIN_ENDPOINT"
	defaultWire    = "http://168.63.129.16"
	defaultPlugin  = "http://168.63.129.16:32526"

	// The platform is the VM's own host. A new try finds a network that has just come up sooner
	// than the kernel would, which repeats a lost SYN only after a second.
	connectTimeout = 250 * time.Millisecond
	answerTimeout  = 10 * time.Second
	maxAnswerSize  = 16 << 20

	throttleWait = time.Second // the agent's own, for an answer without Retry-After
	maxWait      = time.Minute
)

// platform carries requests to the WireServer and the HostGAPlugin. It uses no proxy and follows
// no redirect.
type platform struct {
	wire, plugin string // base URLs
	web          *web.Client
}

func newPlatform(getenv func(string) string) *platform {
	client := web.Platform()
	client.Dial = web.DialWithin(connectTimeout)
	client.AskTimeout = answerTimeout
	return &platform{
		wire:   strings.TrimRight(cmp.Or(getenv(wireVariable), defaultWire), "/"),
		plugin: strings.TrimRight(cmp.Or(getenv(pluginVariable), defaultPlugin), "/"),
		web:    client,
	}
}

// fromWire reads a document of the WireServer's. The address may come from another document.
func (p *platform) fromWire(ctx context.Context, what, address string, header http.Header) ([]byte, error) {
	switch own := origin(p.wire); {
	case own == "":
		return nil, decline("%s is not an http or https URL", wireVariable)
	case origin(address) != own:
		return nil, decline("the address of %s is not the WireServer's own", what)
	}
	header.Set("x-ms-version", "2012-11-30")
	header.Set("x-ms-agent-name", "WALinuxAgent")
	return p.get(ctx, what, address, header)
}

func (p *platform) fromPlugin(ctx context.Context, what, path string, vm instance, header http.Header) ([]byte, error) {
	if origin(p.plugin) == "" {
		return nil, decline("%s is not an http or https URL", pluginVariable)
	}
	header.Set("x-ms-version", "2015-09-01")
	header.Set("x-ms-containerid", vm.Container)
	header.Set("x-ms-host-config-name", vm.ConfigName)
	return p.get(ctx, what, p.plugin+path, header)
}

// origin returns a URL's scheme, host and port, or "" if it is not an HTTP URL.
func origin(address string) string {
	u, err := url.Parse(address)
	if err != nil || !trust.IsWeb(u) {
		return ""
	}
	return trust.Origin(u)
}

func (p *platform) get(ctx context.Context, what, address string, header http.Header) ([]byte, error) {
	answer, err := p.web.Ask(ctx, web.Question{URL: address, Header: header, Limit: maxAnswerSize + 1})
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read %s: %w", what, err)
	case answer.Status != http.StatusOK:
		return nil, fmt.Errorf("cannot read %s: %w", what, refusal(answer))
	case len(answer.Body) > maxAnswerSize:
		return nil, fmt.Errorf("cannot read %s: it is larger than %d MiB", what, maxAnswerSize>>20)
	}
	return bytes.TrimPrefix(answer.Body, []byte("\uFEFF")), nil
}

// refusal is an answer other than 200.
type refusal web.Answer

func (r refusal) Error() string { return fmt.Sprintf("the platform answered %d", r.Status) }

// waitAfter returns how long the platform wants to be left alone after a request that ended in err.
func waitAfter(err error) time.Duration {
	refused, _ := errors.AsType[refusal](err)
	busy := web.Busy(refused.Status, refused.Header, nil)
	if busy.Throttled || refused.Status == http.StatusForbidden { // the WireServer throttles with that too
		busy.Wait = cmp.Or(busy.Wait, throttleWait)
	}
	return min(busy.Wait, maxWait)
}

func hasStatus(err error, status int) bool {
	refused, ok := errors.AsType[refusal](err)
	return ok && refused.Status == status
}
