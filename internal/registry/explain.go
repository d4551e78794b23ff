package registry

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/web"
)

// refusal is an answer that does not hold what was asked for.
type refusal struct {
	web.Answer
	url        *url.URL // that gave it
	redirected bool     // to that host
}

func (r refusal) Error() string { return web.StatusText(r.Status) }

func refusalIn(resp *http.Response) refusal {
	body, _ := io.ReadAll(resp.Body) // web has it in memory
	return refusal{web.Answer{Status: resp.StatusCode, Header: resp.Header, Body: body}, resp.Request.URL, strayed(resp.Request)}
}

var errorCode = lazy.Compile(`"code": *"([A-Z_]{1,40})"`)

// statusText shows an answer's code and none of its words, which could echo a credential.
func (r refusal) statusText() string {
	if match := errorCode().FindSubmatch(r.Body); match != nil {
		return web.StatusText(r.Status, string(match[1]))
	}
	return web.StatusText(r.Status)
}

// explain turns any error of a request to host into a *retry.Obstacle or a final failure, whose cause reads "cannot TASK: …".
func (c *Client) explain(task, host string, err error) error {
	if answer, ok := errors.AsType[refusal](err); ok {
		err = c.judge(host, answer)
	} else if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		err = c.denied(host, refusal{Answer: web.Answer{Status: http.StatusUnauthorized}})
	} else if strings.Contains(err.Error(), "bearer realm") { // the library has no type for these
		err = failure.New(failure.UntrustedSource, "Have the registry name a token server that has HTTPS.",
			"the token server that the registry names cannot be used")
	}
	return web.Unreachable(failure.DownloadFailed, task, err)
}

func (c *Client) judge(host string, r refusal) error {
	status := r.statusText()
	denied := r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden
	switch {
	case web.MayPass(r.Status):
		return web.Busy(r.Status, r.Header, failure.New(failure.DownloadFailed, "Check the registry's health and its rate limits.",
			"the server answered %s", status))
	case denied && r.redirected:
		return failure.New(failure.AccessDenied, "Let the VM reach that host: a registry keeps its layers apart from itself.",
			"the registry redirects to %s, which refused the request (%s)", r.url.Host, status)
	case denied:
		c.forgetTokens() // a token has the rights of the moment when it was made
		return c.denied(host, r)
	case r.Header.Get("Location") != "":
		return failure.New(failure.UntrustedSource, configurationAdvice, "the login is redirected, and no credential follows to another place")
	case r.Status == http.StatusNotFound && strings.Contains(r.url.Path, "/manifests/"):
		return failure.New(failure.ImageNotFound, "Check the repository and the tag or digest, and that the image was pushed.",
			"the registry does not have it (%s)", status)
	case r.Status == http.StatusNotFound && strings.Contains(r.url.Path, "/blobs/"):
		return failure.New(failure.ImageInvalid, pushAgain, "the registry lacks one of its layers (%s)", status)
	}
	return failure.New(failure.DownloadFailed, "Check that the name starts with a container registry's host and port.",
		"%s answered %s", r.url.Host, status)
}

const pushAgain = "Push the image again, and deploy again."

func anonymousAdvice(host string) string {
	return " If the registry is public, add registries: {" + host + ": {anonymous: true}} to the protected settings."
}

func (c *Client) denied(host string, r refusal) error {
	who, advice := "a request without credentials", "Check the image's name. If it is private, add a login for "+host+" to registries in the protected settings."
	id := c.identityFor(host)
	if id != nil {
		who = id.String()
		advice = "Give it the AcrPull role on the registry (Container Registry Repository Reader, if that uses repository permissions). A new role can take 30 minutes to apply." +
			anonymousAdvice(host)
	} else if c.config.Settings.Registries[host].Username != "" {
		who, advice = "the username and password", "Check them in registries, that they have not expired, and that they may pull this repository."
	}
	if bytes.Contains(r.Body, []byte("is not allowed access")) {
		advice = "Let the VM's network through the registry's firewall, or use a private endpoint."
	}
	why := failure.New(failure.AccessDenied, advice, "the registry refused %s (%s)", who, r.statusText())
	if id != nil {
		return &retry.Obstacle{Failure: why}
	}
	return why
}
