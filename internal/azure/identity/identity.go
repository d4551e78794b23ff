// Package identity asks the metadata service who the VM is, and for its managed identity's tokens.
package identity

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// StorageAudience is the audience of blob storage in every Azure cloud.
const StorageAudience = "https://storage.azure.com/"

// assignmentDelay is how long an identity that was just assigned may take to reach the VM.
const assignmentDelay = 2 * time.Minute

// TransientError is a failure that may pass by itself. The caller decides how long to keep trying.
type TransientError struct {
	Failure    *failure.Error
	RetryAfter string // the answer's Retry-After header, if it had one
	// NotAssigned says that the VM does not have the identity, though it may be on its way.
	NotAssigned bool
}

func (e *TransientError) Error() string { return e.Failure.Error() }
func (e *TransientError) Unwrap() error { return e.Failure }

// Client stands for one managed identity. It is safe for concurrent use.
type Client struct {
	// Now tells the time. It may be replaced before the first call.
	Now func() time.Time

	id       settings.Identity
	getenv   func(string) string
	objectID atomic.Pointer[string] // learnt from a token

	mu           sync.Mutex
	calls        map[string]*call // the latest, by audience
	missingSince time.Time        // when the identity was first not found; zero once it has been
	missingLast  time.Time
}

// New returns a client for the identity. It does no I/O. Of the environment it reads
// AFTERBOOT_METADATA_ENDPOINT, which replaces the metadata service's base URL.
func New(id settings.Identity, getenv func(string) string) *Client {
	return &Client{Now: time.Now, id: id, getenv: getenv, calls: map[string]*call{}}
}

// ask makes one try at a new token.
func (c *Client) ask(ctx context.Context, audience string) (token, error) {
	service, err := newMetadataService(c.getenv(endpointVariable))
	if err != nil {
		return token{}, failure.New(failure.IdentityUnavailable,
			"Correct or remove the variable that names another metadata service in the guest agent's environment.",
			"cannot ask for a token for %s: %v", c, err)
	}
	issued, got := service.token(ctx, c.id, audience)
	if issued.text == "" && got.isNotAzures() {
		issued, got.elsewhere = tokenFromElsewhere(ctx, c.id, audience)
	}
	switch {
	case ctx.Err() != nil:
		return token{}, c.cutShort(ctx)
	case issued.text == "":
		return token{}, c.explain(got)
	}
	if id, ok := objectID(issued.text); ok {
		c.objectID.Store(&id)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.missingSince = time.Time{}
	return issued, nil
}

// explain turns an answer that holds no token into a *TransientError or a final failure.
func (c *Client) explain(got answer) error {
	fail := func(advice string) *failure.Error {
		cause := got.String()
		if got.elsewhere != nil {
			cause += fmt.Sprintf("; %.400s", strings.Join(strings.Fields(got.elsewhere.Error()), " "))
		}
		return failure.New(failure.IdentityUnavailable, advice, "cannot get a token for %s: %s", c, failure.Quote(cause))
	}
	switch {
	case got.err != nil:
		return &TransientError{Failure: fail("Check that this is an Azure VM and that its firewall lets root reach the metadata service.")}
	case got.mayPass():
		return &TransientError{
			Failure:    fail("This usually passes within minutes. If it does not, check the VM's identity and Azure's service health."),
			RetryAfter: got.retryAfter,
		}
	case got.status < http.StatusBadRequest:
		return fail("Check that nothing on the VM intercepts requests to the metadata service.")
	}
	advice := "Assign that identity to the VM, or correct managedIdentity."
	if c.id == (settings.Identity{}) {
		advice = "Give the VM a system-assigned identity, or name one of its user-assigned identities in managedIdentity."
	}
	if got.lacksIdentity() && c.noteMissing() < assignmentDelay {
		return &TransientError{Failure: fail(advice + " One that was just assigned is awaited for two minutes."), NotAssigned: true}
	}
	return fail(advice)
}

// noteMissing records that the identity was not found, and returns for how long that has been so.
func (c *Client) noteMissing() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.Now()
	// After a long pause an earlier step may have just assigned it.
	if c.missingSince.IsZero() || now.Sub(c.missingLast) >= assignmentDelay {
		c.missingSince = now
	}
	c.missingLast = now
	return now.Sub(c.missingSince)
}

// String describes the identity for a message. Once a token has told the object id, which is what
// a role assignment needs, that is included.
func (c *Client) String() string {
	name := "the system-assigned identity"
	switch {
	case c.id.ClientID != "":
		name = "the identity with client id " + c.id.ClientID
	case c.id.ObjectID != "":
		return "the identity with object id " + c.id.ObjectID
	case c.id.ResourceID != "":
		name = "the identity " + c.id.ResourceID
	}
	if id := c.objectID.Load(); id != nil {
		name += " (object id " + *id + ")"
	}
	return name
}

// objectID reads a token's oid claim. It is only ever shown, so the signature does not matter.
func objectID(token string) (string, bool) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return "", false
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil {
		return "", false
	}
	var claims struct {
		ObjectID string `json:"oid"`
	}
	if json.Unmarshal(payload, &claims) != nil || uuid.Validate(claims.ObjectID) != nil {
		return "", false
	}
	return claims.ObjectID, true
}
