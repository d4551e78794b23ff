package kube

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/web"
)

// maxAnswer is room for the list of a full Node's pods.
const maxAnswer = 64 << 20

var (
	// ErrConflict means that someone else wrote to the object, or created it, first.
	ErrConflict = errors.New("someone else has written first")
	// ErrNotFound is the API server's own word that there is no such object.
	ErrNotFound = errors.New("there is no such object")
)

// client speaks to the API server with one credential.
type client struct {
	http      *http.Client
	transport *http.Transport
	server    *url.URL
	// origin says where the credential came from.
	origin string
	// user is the name in the client certificate, if there is one.
	user string
}

// call is a request. Its permission is the verb and the resource, as RBAC names them.
type call struct {
	method, permission string
	// path is below group, which is api/v1 unless it is given.
	group, path string
	query       url.Values
	// body is nil, or holds only texts, numbers and flags.
	body any
	// dryRun makes a write pass authorization and admission without being stored.
	dryRun bool
}

// ask makes a call, and decodes the object that comes back. It returns the server's time, also with ErrNotFound.
func ask[T any](ctx context.Context, c *client, call call) (object T, now time.Time, err error) {
	answer, err := c.send(ctx, call)
	if err != nil {
		return object, now, err
	}
	now = web.ServerTime(answer.Header)
	if !isSuccess(answer) {
		return object, now, c.explain(call, answer)
	}
	if json.Unmarshal(answer.Body, &object) != nil {
		return object, now, c.notAnAPIServer()
	}
	return object, now, nil
}

func isSuccess(answer web.Answer) bool {
	return answer.Status == http.StatusOK || answer.Status == http.StatusCreated
}

// send returns whatever the server answers.
func (c *client) send(ctx context.Context, call call) (web.Answer, error) {
	request, err := c.request(ctx, call)
	if err != nil {
		return web.Answer{}, failure.New(failure.HoldFailed, "Check the kubernetes settings.", "cannot ask to %s: %v", call.permission, web.WithoutURL(err))
	}
	defer fault.Around("ask", call.permission)()
	answer, err := c.exchange(request)
	if err != nil {
		return answer, c.unreachable(err)
	}
	return answer, nil
}

func (c *client) request(ctx context.Context, call call) (*http.Request, error) {
	var encoded []byte
	query := url.Values{}
	maps.Copy(query, call.query)
	if call.body != nil {
		encoded, _ = json.Marshal(call.body)
		query.Set("fieldManager", manager)
	}
	if call.dryRun {
		query.Set("dryRun", "All")
	}
	target := c.server.JoinPath(cmp.Or(call.group, "api/v1"), call.path)
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, call.method, target.String(), bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Content-Type", "application/json")
	if call.method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	}
	return request, nil
}

// exchange returns when the request's context ends, even if a kubeconfig's credential plugin,
// which client-go runs without one, does not.
func (c *client) exchange(request *http.Request) (web.Answer, error) {
	var answer web.Answer
	ended := make(chan error, 1)
	go func() {
		var err error
		answer, err = web.Exchange(c.http, request, maxAnswer)
		ended <- err
	}()
	select {
	case err := <-ended:
		return answer, err
	case <-request.Context().Done():
		return web.Answer{}, request.Context().Err()
	}
}

func (c *client) notAnAPIServer() error {
	return unavailable("Check the server in the kubeconfig, and any proxy on the way.",
		"the answer from %s is not a Kubernetes API server's", c.server.Host)
}

func (c *client) unreachable(err error) error {
	advice := "Check that it is up, and that this VM can reach it."
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		advice = "Check the certificate authority in " + c.origin + ", and this VM's clock."
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("it did not answer in time")
	}
	return unavailable(advice, "cannot reach the API server at %s: %v", c.server.Host, err)
}

// status is how the API server says no.
type status struct {
	Kind, Message string
	Details       struct{ Causes []cause }
}

type cause struct{ Reason, Message string }

// statusIn is empty for an answer that is not from the API server, and so not fit to show.
func statusIn(answer web.Answer) status {
	var said status
	if json.Unmarshal(answer.Body, &said) != nil || said.Kind != "Status" {
		return status{}
	}
	return said
}

// quote puts the server's words on one line.
func quote(said string) failure.Quote {
	return failure.Quote(shorten(strings.Join(strings.Fields(said), " ")))
}

// explain turns an answer other than success into an error.
func (c *client) explain(call call, answer web.Answer) error {
	code := answer.Status
	status := statusIn(answer)
	said := quote(cmp.Or(status.Message, http.StatusText(code)))
	busy := func(advice, format string, args ...any) error {
		return web.Busy(code, answer.Header, failure.New(failure.KubernetesUnavailable, advice, format, args...))
	}
	isTemporary := web.MayPass(code)
	switch {
	case admissionRefusal.MatchString(status.Message) && !isTemporary: // a webhook or a policy chooses its own status
		return c.refusedByAdmission(call, code, said)
	case strings.Contains(status.Message, "failed calling webhook"):
		return busy("Check that the webhook is running, and that its pods do not need this node.",
			"the API server cannot ask an admission webhook: %s", said)
	case code == http.StatusConflict:
		return ErrConflict
	case code == http.StatusNotFound && status.Kind != "":
		return ErrNotFound
	case code == http.StatusUnauthorized:
		return failure.New(failure.KubernetesDenied, "Check that the credential is for this cluster and has not expired.",
			"the API server does not accept %s, which needs permission to %s", c.who(), call.permission)
	case code == http.StatusForbidden:
		return failure.New(failure.KubernetesDenied, remedy(call, string(said)),
			"%s lacks permission to %s: %s", c.who(), call.permission, said)
	case code == http.StatusTooManyRequests:
		return busy("Check the API server's load.", "the API server at %s is throttling requests", c.server.Host)
	case isTemporary || code == http.StatusNotFound:
		return busy("Check the API server's health.", "the API server at %s answered %d: %s", c.server.Host, code, said)
	default:
		return failure.New(failure.HoldFailed, "Check the cluster's admission policies and the kubernetes settings.",
			"the API server refused to %s with %d: %s", call.permission, code, said)
	}
}

// admissionRefusal matches the words that the API server puts before a webhook's or a policy's own.
var admissionRefusal = lazy.Compile(`admission webhook ".*" denied the request|ValidatingAdmissionPolicy '.*' .*denied request`)

func (c *client) refusedByAdmission(call call, status int, said failure.Quote) error {
	code := failure.HoldFailed
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		code = failure.KubernetesDenied
	}
	return failure.New(code,
		"No role can overrule that. Have its owner exempt this user's changes to the Node, or choose another hold, then deploy again.",
		"an admission webhook or policy does not let %s %s: %s", c.who(), call.permission, said)
}

func (c *client) who() string {
	if c.user == "" {
		return "the user of " + c.origin
	}
	return fmt.Sprintf("user %q of %s", c.user, c.origin)
}

// remedy tells NodeRestriction and the Node authorizer, which no role can overrule, from RBAC.
func remedy(call call, said string) string {
	switch {
	case strings.Contains(said, "not allowed to modify taints"):
		return `A kubelet's credential may never change a taint. Give kubeconfigSecret another user's, or use "hold": "cordon".`
	case strings.Contains(said, "its own Node"), strings.Contains(said, "not allowed to modify node"):
		return "A kubelet's credential works only on its own Node. Correct kubernetes.nodeName, or leave it out."
	case strings.HasSuffix(call.permission, " configmaps"):
		return fmt.Sprintf("Bind the user to a Role in that namespace that may %s.", call.permission)
	default:
		return fmt.Sprintf("Bind the user to a ClusterRole that may %s, then deploy again.", call.permission)
	}
}
