package registry

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/fetch/trust"
	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/retry"
)

// explain turns any error of a request to host into a *retry.Obstacle or a final failure, whose cause reads "cannot TASK: …".
func (c *Client) explain(task, host string, err error) error {
	if busy, ok := errors.AsType[busyError](err); ok {
		return &retry.Obstacle{
			Failure: failure.New(failure.DownloadFailed, "Check the registry's health and its rate limits.", "cannot %s: %v", task, busy),
			Wait:    busy.wait,
		}
	}
	answer, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return fetch.Unreachable(failure.DownloadFailed, task, err)
	}
	why, mayPass := c.judge(host, answer)
	if why.Cause = "cannot " + task + ": " + why.Cause; mayPass {
		return &retry.Obstacle{Failure: why}
	}
	return why
}

// broke explains why an answer's body could not be read to its end.
func broke(image trust.Image, err error) error {
	return fetch.Unreachable(failure.DownloadFailed, "pull "+image.String()+": the download broke off", err)
}

// refused reports whether err is an answer of 401 or 403.
func refused(err error) bool {
	answer, ok := errors.AsType[*transport.Error](err)
	return ok && (answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden)
}

var errorCode = lazy.Compile(`^[A-Z_]{1,40}$`)

// judge shows an answer's code and none of its words, which could echo a credential.
func (c *Client) judge(host string, answer *transport.Error) (why *failure.Error, mayPass bool) {
	status := fetch.StatusText(answer.StatusCode)
	if len(answer.Errors) > 0 && errorCode.MatchString(string(answer.Errors[0].Code)) {
		status = strconv.Itoa(answer.StatusCode) + " " + string(answer.Errors[0].Code)
	}
	switch {
	case refused(answer) && strayed(answer.Request):
		return failure.New(failure.AccessDenied, "Let the VM reach that host: a registry keeps its layers apart from itself.",
			"the registry redirects to %s, which refused the request (%s)", answer.Request.URL.Host, status), false
	case refused(answer):
		return c.denied(host, answer, status)
	case answer.StatusCode == http.StatusNotFound && strings.Contains(answer.Request.URL.Path, "/manifests/"):
		return failure.New(failure.ImageNotFound, "Check the repository and the tag or digest, and that the image was pushed.",
			"the registry does not have it (%s)", status), false
	case answer.StatusCode == http.StatusNotFound && strings.Contains(answer.Request.URL.Path, "/blobs/"):
		return failure.New(failure.ImageInvalid, pushAgain, "the registry lacks one of its layers (%s)", status), false
	}
	return failure.New(failure.DownloadFailed, "Check that the name starts with a container registry's host and port.",
		"%s answered %s", answer.Request.URL.Host, status), false
}

const pushAgain = "Push the image again, and update the extension."

func anonymousAdvice(host string) string {
	return " If the registry is public, add registries: {" + host + ": {anonymous: true}} to the protected settings."
}

func (c *Client) denied(host string, answer *transport.Error, status string) (why *failure.Error, mayPass bool) {
	who, advice := "a request without credentials", "Check the image's name. If it is private, add a login for "+host+" to registries in the protected settings."
	id := c.identityFor(host)
	if id != nil {
		who = id.String()
		advice = "Give it the AcrPull role on the registry (Container Registry Repository Reader, if that uses repository permissions). A new role can take 30 minutes to apply." +
			anonymousAdvice(host)
	} else if c.config.Settings.Registries[host].Username != "" {
		who, advice = "the username and password", "Check them in registries, that they have not expired, and that they may pull this repository."
	}
	if slices.ContainsFunc(answer.Errors, func(d transport.Diagnostic) bool { return strings.Contains(d.Message, "is not allowed access") }) {
		advice = "Let the VM's network through the registry's firewall, or use a private endpoint."
	}
	return failure.New(failure.AccessDenied, advice, "the registry refused %s (%s)", who, status), id != nil
}
