package goalstate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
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
	transport    *http.Transport
}

func newPlatform(getenv func(string) string) *platform {
	return &platform{
		wire:      strings.TrimRight(cmp.Or(getenv(wireVariable), defaultWire), "/"),
		plugin:    strings.TrimRight(cmp.Or(getenv(pluginVariable), defaultPlugin), "/"),
		transport: &http.Transport{DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext},
	}
}

func (p *platform) hangUp() { p.transport.CloseIdleConnections() }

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
	if err != nil {
		return ""
	}
	defaultPort := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if defaultPort == "" || u.Hostname() == "" {
		return ""
	}
	return u.Scheme + "://" + net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort))
}

func (p *platform) get(ctx context.Context, what, address string, header http.Header) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	body, err := p.exchange(ctx, address, header)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", what, err)
	}
	return bytes.TrimPrefix(body, []byte("\uFEFF")), nil
}

func (p *platform) exchange(ctx context.Context, address string, header http.Header) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	req.Header = header
	resp, err := p.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, &refusal{status: resp.StatusCode, wait: waitAfter(resp)}
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerSize+1))
	if len(body) > maxAnswerSize {
		return nil, fmt.Errorf("it is larger than %d MiB", maxAnswerSize>>20)
	}
	return body, err
}

// refusal is an answer other than 200.
type refusal struct {
	status int
	wait   time.Duration
}

func (r *refusal) Error() string { return fmt.Sprintf("the platform answered %d", r.status) }

func isNotFound(err error) bool { return hasStatus(err, http.StatusNotFound) }
func isGone(err error) bool     { return hasStatus(err, http.StatusGone) }

func hasStatus(err error, status int) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && refused.status == status
}

func waitAfter(resp *http.Response) time.Duration {
	retryAfter := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(retryAfter, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxWait)
	}
	if date, err := http.ParseTime(retryAfter); err == nil && time.Until(date) > 0 {
		return min(time.Until(date), maxWait)
	}
	switch resp.StatusCode {
	case http.StatusForbidden, http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return throttleWait
	}
	return 0
}
