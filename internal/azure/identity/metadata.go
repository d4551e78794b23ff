package identity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	endpointVariable = "AFTERBOOT_METADATA_ENDPOINT"
	metadataHost     = "169.254.169.254"

	connectTimeout = 5 * time.Second
	answerTimeout  = 30 * time.Second
	maxAnswerSize  = 1 << 20
)

// metadataService carries requests to Azure's metadata service. It uses no proxy and follows no redirect.
type metadataService struct {
	base      *url.URL // nil leaves Azure's own address in place
	transport *http.Transport
}

func directTransport() *http.Transport {
	return &http.Transport{
		DialContext:       (&net.Dialer{Timeout: connectTimeout}).DialContext,
		DisableKeepAlives: true, // a token lasts for hours
	}
}

func newMetadataService(endpoint string) (*metadataService, error) {
	service := &metadataService{transport: directTransport()}
	if endpoint == "" {
		return service, nil
	}
	base, err := url.Parse(strings.TrimRight(endpoint, "/"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, fmt.Errorf("%s is not an http or https URL", endpointVariable)
	}
	service.base = base
	return service, nil
}

// get makes one request, and returns the body of its answer.
func (s *metadataService) get(ctx context.Context, rawURL string) ([]byte, answer) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if s.base != nil {
		rawURL = s.base.String() + strings.TrimPrefix(rawURL, "http://"+metadataHost)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, rawURL, nil)
	if err != nil {
		return nil, answer{err: err}
	}
	req.Header.Set("Metadata", "true")
	resp, err := s.transport.RoundTrip(req)
	if err != nil {
		return nil, answer{err: err}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerSize))
	if err != nil {
		return nil, answer{err: err}
	}
	got := answer{status: resp.StatusCode, retryAfter: resp.Header.Get("Retry-After"), reason: reason(body)}
	got.date, _ = http.ParseTime(resp.Header.Get("Date"))
	return body, got
}

// reason returns the first line of an error answer's description.
func reason(body []byte) string {
	var content struct {
		Description string `json:"error_description"`
	}
	if json.Unmarshal(body, &content) != nil {
		return ""
	}
	line, _, _ := strings.Cut(content.Description, "\n")
	return strings.TrimRight(line, ".\r ")
}

// answer is how one request to the metadata service ended. It holds no token.
type answer struct {
	err        error
	status     int
	retryAfter string
	reason     string
	date       time.Time // by the service's clock, or zero
	elsewhere  error     // why the service that was asked in its place gave no token
}

// lacksIdentity reports whether the VM does not have the identity, or not yet.
func (a answer) lacksIdentity() bool {
	return a.status == http.StatusBadRequest && strings.Contains(strings.ToLower(a.reason), "identity not found")
}

// isNotAzures reports whether nothing answered, or something that is not Azure's service, such as another cloud's.
func (a answer) isNotAzures() bool {
	if a.err != nil {
		return !a.wasCutOff()
	}
	refused := a.status >= http.StatusBadRequest && a.status <= http.StatusMethodNotAllowed
	return refused && a.reason == "" // Azure gives a reason
}

// mayPass reports whether the status is one that Azure says to retry.
func (a answer) mayPass() bool {
	return a.status == http.StatusNotFound || a.status == http.StatusRequestTimeout || a.status == http.StatusGone ||
		a.status == http.StatusTooManyRequests || a.status >= http.StatusInternalServerError
}

// wasCutOff reports whether something took the connection and then gave no whole answer.
func (a answer) wasCutOff() bool {
	op, ok := errors.AsType[*net.OpError](a.err)
	return a.err != nil && (!ok || op.Op != "dial")
}

func (a answer) String() string {
	switch {
	case a.err != nil:
		return fmt.Sprintf("the metadata service did not answer (%v)", a.err)
	case a.status < http.StatusMultipleChoices:
		return "the metadata service's answer holds no token"
	case a.reason != "":
		return fmt.Sprintf("the metadata service answered %d (%.200s)", a.status, a.reason)
	}
	return fmt.Sprintf("the metadata service answered %d", a.status)
}
