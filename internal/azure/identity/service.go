package identity

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

const (
	endpointVariable = "AFTERBOOT_METADATA_ENDPOINT"
	defaultEndpoint  = "http://169.254.169.254"
	maxAnswerSize    = 1 << 20
)

var errEndpoint = fmt.Errorf("%s is not an http or https URL", endpointVariable)

// Service is Azure's metadata service. It is safe for concurrent use.
type Service struct {
	Web *web.Client

	endpoint string   // empty if the variable names none that can be used
	clients  sync.Map // for a settings.Identity, its *Client
}

// NewService does no I/O. Of the environment it reads AFTERBOOT_METADATA_ENDPOINT, which replaces the service's base URL.
func NewService(getenv func(string) string) *Service {
	s := &Service{Web: web.Platform()}
	endpoint := strings.TrimRight(cmp.Or(getenv(endpointVariable), defaultEndpoint), "/")
	if u, err := url.Parse(endpoint); err == nil && trust.IsWeb(u) {
		s.endpoint = endpoint
	}
	return s
}

// Identity returns the one client of a managed identity. Nil stands for the system-assigned one.
func (s *Service) Identity(given *settings.Identity) *Client {
	id := *cmp.Or(given, &settings.Identity{})
	client, _ := s.clients.LoadOrStore(id, &Client{Now: time.Now, service: s, id: id})
	return client.(*Client)
}

func (s *Service) get(ctx context.Context, path string) answer {
	got, err := s.Web.Ask(ctx, web.Question{URL: s.endpoint + path, Header: http.Header{"Metadata": {"true"}}, Limit: maxAnswerSize})
	if err != nil {
		return answer{err: err}
	}
	return answer{Answer: got}
}

// answer is how one request to the metadata service ended.
type answer struct {
	web.Answer
	err error
}

// reason returns the first line of an error answer's description.
func (a answer) reason() string {
	var content struct {
		Description string `json:"error_description"`
	}
	_ = json.Unmarshal(a.Body, &content) // there may be none
	line, _, _ := strings.Cut(content.Description, "\n")
	return strings.TrimRight(line, ".\r ")
}

// lacksIdentity reports whether the VM does not have the identity, or not yet.
func (a answer) lacksIdentity() bool {
	return a.Status == http.StatusBadRequest && strings.Contains(strings.ToLower(a.reason()), "identity not found")
}

// isNotAzures reports whether nothing answered, or something that is not Azure's service, such as another cloud's.
func (a answer) isNotAzures() bool {
	refused := a.Status >= http.StatusBadRequest && a.Status <= http.StatusMethodNotAllowed
	return web.IsUnconnected(a.err) || (refused && a.reason() == "") // Azure gives a reason
}

// isBusy reports whether the service is there, and has nothing to give for the moment.
func (a answer) isBusy() bool {
	cutOff := a.err != nil && !web.IsUnconnected(a.err)
	return cutOff || a.Status == http.StatusGone || web.MayPass(a.Status)
}

func (a answer) String() string {
	switch {
	case a.err != nil:
		return fmt.Sprintf("the metadata service did not answer (%v)", a.err)
	case a.Status < http.StatusMultipleChoices:
		return "the metadata service's answer holds no token"
	case a.reason() != "":
		return fmt.Sprintf("the metadata service answered %d (%.200s)", a.Status, a.reason())
	}
	return fmt.Sprintf("the metadata service answered %d", a.Status)
}
