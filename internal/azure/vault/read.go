package vault

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/security/keyvault/azsecrets"

	"github.com/afterboot/afterboot/internal/azure/vault/reference"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/internal/retry"
)

const (
	// apiVersion is one that every cloud has. The SDK would ask for its newest.
	apiVersion  = "7.4"
	readTimeout = time.Minute
	// maxAnswer leaves room for the largest secret, 25 KB, with every byte escaped.
	maxAnswer = 256 << 10
)

// read asks Key Vault once.
func (s *Secrets) read(ctx context.Context, name, url string) (string, error) {
	ref, err := reference.Parse(url)
	if err != nil {
		return "", failure.New(failure.SettingsInvalid, "Correct the URL.", "the keyVault of the secret %s %v", name, err)
	}
	task := "read the secret " + name + " from " + ref.String()
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	value, err := s.get(ctx, ref)
	if refused, ok := errors.AsType[*refusal](err); ok {
		return "", s.explain(task, refused)
	} else if err != nil {
		return "", fetch.Unreachable(failure.VaultFailed, task, err)
	}
	if strings.ContainsRune(value, 0) {
		return "", failure.New(failure.VaultFailed, "Store it in base64, and decode it in the step.",
			"cannot %s: it holds a NUL character, which a variable cannot", task)
	}
	return value, nil
}

func (s *Secrets) get(ctx context.Context, ref reference.Secret) (string, error) {
	// A transport for each try, since an earlier step may have added an authority.
	transport, err := fetch.NewTransport(s.config.Settings, s.config.Getenv)
	if err != nil {
		return "", err
	}
	defer transport.CloseIdleConnections()
	token, err := s.identity.Token(ctx, ref.Audience)
	if err != nil {
		return "", err
	}
	client, err := azsecrets.NewClient(ref.Vault, nil, &azsecrets.ClientOptions{ClientOptions: azcore.ClientOptions{
		APIVersion: apiVersion,
		Transport:  bearer{transport, token},
		Retry:      policy.RetryOptions{MaxRetries: -1},
		Telemetry:  policy.TelemetryOptions{ApplicationID: "afterboot"},
	}})
	if err != nil {
		return "", err
	}
	var resp *http.Response
	secret, err := client.GetSecret(policy.WithCaptureResponse(ctx, &resp), ref.Name, ref.Version, nil)
	switch {
	case err == nil && secret.Value != nil:
		return *secret.Value, nil
	case err == nil || resp != nil: // the SDK's error could quote the answer
		return "", errors.New("the answer holds no secret")
	}
	return "", err
}

// bearer is the SDK's transport. It follows no redirect, and keeps every
// refusal from the SDK, which would let a challenge choose the token's audience.
type bearer struct {
	transport http.RoundTripper
	token     string
}

func (b bearer) Do(req *http.Request) (*http.Response, error) {
	req.Header.Set("Authorization", "Bearer "+b.token)
	resp, err := b.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	body := io.LimitReader(resp.Body, maxAnswer)
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		return nil, &refusal{status: resp.StatusCode, code: errorCode(body), wait: fetch.PauseAsked(resp.Header)}
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{body, resp.Body}
	return resp, nil
}

// refusal is an answer that holds no secret.
type refusal struct {
	status int
	code   string
	wait   time.Duration
}

func (r *refusal) Error() string {
	if r.code == "" {
		return fetch.StatusText(r.status)
	}
	return strconv.Itoa(r.status) + " " + r.code
}

var plainCode = lazy.Compile(`^[A-Za-z0-9]{1,64}$`)

// errorCode returns the most exact code of an error's body, or "".
func errorCode(body io.Reader) string {
	var answer struct {
		Error struct {
			Code       string
			InnerError struct{ Code string }
		}
	}
	_ = json.NewDecoder(body).Decode(&answer) // the status alone will do
	for _, code := range []string{answer.Error.InnerError.Code, answer.Error.Code} {
		if plainCode.MatchString(code) {
			return code
		}
	}
	return ""
}

// explain turns a refusal into an obstacle or a final failure.
func (s *Secrets) explain(task string, r *refusal) error {
	answered := func(code failure.Code, advice string) *failure.Error {
		return failure.New(code, advice, "cannot %s: the vault answered %v", task, r)
	}
	denied := func(advice string) *failure.Error {
		return failure.New(failure.AccessDenied, advice, "cannot %s: %s was refused (%v)", task, s.identity, r)
	}
	switch {
	case fetch.MayPass(r.status):
		return &retry.Obstacle{Failure: answered(failure.VaultFailed, "Check the vault's health and its rate limits."), Wait: r.wait}
	case r.status == http.StatusNotFound:
		return answered(failure.SecretNotFound, "Check the secret's name and version, or create it.")
	case r.code == "SecretDisabled":
		return answered(failure.SecretNotFound, "Enable the secret, or name a version that is enabled.")
	case r.code == "ForbiddenByFirewall", r.code == "ForbiddenByConnection":
		return &retry.Obstacle{Failure: denied("Let the VM's network through the vault's firewall, or use a private endpoint.")}
	case r.status == http.StatusForbidden:
		return &retry.Obstacle{Failure: denied("Give it the Key Vault Secrets User role on the secret or the vault, " +
			"or an access policy that may get secrets. A new role can take some minutes to apply.")}
	case r.status == http.StatusUnauthorized:
		return denied("Check that the vault is in the same tenant as the identity.")
	case r.status < http.StatusBadRequest:
		return answered(failure.VaultFailed, "Check what stands between the VM and the vault: no redirect is followed.")
	}
	return answered(failure.VaultFailed, "Check the secret's URL.")
}
