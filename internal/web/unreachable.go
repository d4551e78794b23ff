package web

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/retry"
)

// ProxyAdvice is for a request that the proxy has refused.
var ProxyAdvice = "Check the proxy's user name and password, and that it allows this host. " + proxyOrigins

var proxyOrigins = "The proxy setting names it, or else HTTPS_PROXY, or else " + machinesProxy() + "."

func machinesProxy() string {
	if runtime.GOOS == "windows" {
		return "the machine's WinHTTP settings"
	}
	return "HttpProxy.Host in the guest agent's configuration"
}

// Unreachable turns the error of a request that got no whole answer, or no token, into a *retry.Obstacle
// or a final failure. Its cause reads "cannot TASK: …", and code is for the network's faults.
func Unreachable(code failure.Code, task string, err error) error {
	if known, ok := errors.AsType[*failure.Error](err); ok {
		return retry.Reworded(err, failure.New(known.Code, known.Advice, "cannot %s: %s", task, known))
	}
	advice, mayPass := diagnose(err)
	why := failure.New(code, advice, "cannot %s: %s", task, WithoutSecrets(err))
	if mayPass {
		return &retry.Obstacle{Failure: why, Unconnected: IsUnconnected(err)}
	}
	return why
}

// NetworkAdvice is for a request that got no answer, or only a part of one.
const NetworkAdvice = "Check the VM's DNS, routes and firewall, and the proxy setting."

func diagnose(err error) (advice string, mayPass bool) {
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	refusal, byProxy := errors.AsType[proxyRefusal](err)
	switch {
	case isDistrusted(err):
		return "Check the server's certificate and the VM's clock. For a private authority or an inspecting proxy, add its certificate to caCertificates.", false
	case notTLS, errors.Is(err, http.ErrSchemeMismatch):
		return "Check the scheme and the port of the URL, and of the proxy if there is one.", false
	case byProxy && !MayPass(int(refusal)):
		return ProxyAdvice, false
	case failedAt(err, "proxyconnect"):
		return "Check that the proxy is up, and that the VM can reach it. " + proxyOrigins, true
	}
	return NetworkAdvice, true
}

func isDistrusted(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}

// IsUnconnected reports whether a request failed because nothing took the connection.
func IsUnconnected(err error) bool { return failedAt(err, "dial") }

func failedAt(err error, operation string) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == operation
}

// WithoutURL removes the URL that net/http puts before an error.
func WithoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}

var userInfo = lazy.Compile(`//[^/]*@`)

// WithoutSecrets returns a network error's text. That may quote a URL, or a server's echo of one,
// and nothing marks where a query ends, so all that follows its start is dropped.
func WithoutSecrets(err error) failure.Quote {
	text, _, _ := strings.Cut(WithoutURL(err).Error(), "?")
	return failure.Quote(userInfo().ReplaceAllString(text, "//"))
}

// proxyRefusal is the status with which a proxy declined to open a tunnel.
type proxyRefusal int

func (p proxyRefusal) Error() string { return "the proxy answered " + StatusText(int(p)) }

func checkTunnel(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
	if resp.StatusCode != http.StatusOK {
		return proxyRefusal(resp.StatusCode)
	}
	return nil
}
