package fetch

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/retry"
)

var userInfo = lazy.Compile(`//[^/]*@`)

// Unreachable turns the error of a request through NewTransport that got no answer, or no token, into
// a *retry.Obstacle or a final failure. Its cause reads "cannot TASK: …", and code is for the network's faults.
func Unreachable(code failure.Code, task string, err error) error {
	if transient, ok := errors.AsType[*identity.TransientError](err); ok {
		return &retry.Obstacle{Failure: about(task, transient.Failure), Wait: RetryAfter(transient.RetryAfter)}
	}
	if known, ok := errors.AsType[*failure.Error](err); ok {
		return about(task, known)
	}
	cause, advice := Diagnose(err)
	why := failure.New(code, advice, "cannot %s: %s", task, cause)
	if advice == networkAdvice || advice == proxyDownAdvice { // all other advice is about something that has to be put right
		return &retry.Obstacle{Failure: why}
	}
	return why
}

// Diagnose explains, without secrets, why a request through NewTransport got no answer.
func Diagnose(err error) (cause failure.Quote, advice string) {
	cause = withoutSecrets(err)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return cause, "Check the server's certificate and the VM's clock. For a private authority or an inspecting proxy, add its certificate to caCertificates."
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		return cause, "Check the scheme and the port of the URL, and of the proxy if there is one."
	}
	if refusal, ok := errors.AsType[proxyRefusal](err); ok && !MayPass(int(refusal)) {
		return cause, proxyAdvice
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "proxyconnect" {
		return cause, proxyDownAdvice
	}
	return cause, networkAdvice
}

func about(task string, f *failure.Error) *failure.Error {
	return failure.New(f.Code, f.Advice, "cannot %s: %s", task, f)
}

// withoutSecrets returns a network error's text. That may quote a URL, or a server's echo of one,
// and nothing marks where a query ends, so all that follows its start is dropped.
func withoutSecrets(err error) failure.Quote {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	text, _, _ := strings.Cut(err.Error(), "?")
	return failure.Quote(userInfo().ReplaceAllString(text, "//"))
}
