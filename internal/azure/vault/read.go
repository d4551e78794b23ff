package vault

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
)

const (
	// apiVersion is one that every cloud has.
	apiVersion = "7.4"
	// maxAnswer leaves room for the largest secret, 25 KB, with every byte escaped.
	maxAnswer = 256 << 10
)

// read asks Key Vault once. The SDK is not used for this: it would let a challenge choose the token's audience.
func (s *Secrets) read(ctx context.Context, name, url string) (string, error) {
	ref, err := trust.ParseSecret(url)
	if err != nil {
		return "", failure.New(failure.SettingsInvalid, "Correct the URL.", "the keyVault of the secret %s %v", name, err)
	}
	task := "read the secret " + name + " from " + ref.String()
	token, err := s.identity.Token(ctx, ref.Audience)
	if err != nil {
		return "", web.Unreachable(failure.VaultFailed, task, err)
	}
	answer, err := s.config.Web.Ask(ctx, web.Question{
		URL:    ref.String() + "?api-version=" + apiVersion,
		Header: http.Header{"Authorization": {"Bearer " + token}, "Accept": {"application/json"}},
		Limit:  maxAnswer,
	})
	var secret struct{ Value *string }
	switch {
	case err != nil:
		return "", web.Unreachable(failure.VaultFailed, task, err)
	case answer.Status != http.StatusOK:
		return "", s.explain(task, answer)
	case json.Unmarshal(answer.Body, &secret) != nil, secret.Value == nil:
		return "", web.Unreachable(failure.VaultFailed, task, errors.New("the answer holds no secret"))
	case strings.ContainsRune(*secret.Value, 0):
		return "", failure.New(failure.VaultFailed, "Store it in base64, and decode it in the step.",
			"cannot %s: it holds a NUL character, which a variable cannot", task)
	}
	return *secret.Value, nil
}

// explain turns a refusal into an obstacle or a final failure.
func (s *Secrets) explain(task string, answer web.Answer) error {
	var body struct {
		Error struct {
			Code       string
			InnerError struct{ Code string }
		}
	}
	_ = json.Unmarshal(answer.Body, &body) // the status alone will do
	reason := body.Error.InnerError.Code
	status := web.StatusText(answer.Status, reason, body.Error.Code)
	answered := func(code failure.Code, advice string) *failure.Error {
		return failure.New(code, advice, "cannot %s: the vault answered %s", task, status)
	}
	denied := func(advice string) *failure.Error {
		return failure.New(failure.AccessDenied, advice, "cannot %s: %s was refused (%s)", task, s.identity, status)
	}
	switch {
	case web.MayPass(answer.Status):
		return web.Busy(answer.Status, answer.Header, answered(failure.VaultFailed, "Check the vault's health and its rate limits."))
	case answer.Status == http.StatusNotFound:
		return answered(failure.SecretNotFound, "Check the secret's name and version, or create it.")
	case reason == "SecretDisabled":
		return answered(failure.SecretNotFound, "Enable the secret, or name a version that is enabled.")
	case reason == "ForbiddenByFirewall", reason == "ForbiddenByConnection":
		return &retry.Obstacle{Failure: denied("Let the VM's network through the vault's firewall, or use a private endpoint.")}
	case answer.Status == http.StatusForbidden:
		return &retry.Obstacle{Failure: denied("Give it the Key Vault Secrets User role on the secret or the vault, " +
			"or an access policy that may get secrets. A new role can take some minutes to apply.")}
	case answer.Status == http.StatusUnauthorized:
		return denied("Check that the vault is in the same tenant as the identity.")
	case answer.Status < http.StatusBadRequest:
		return answered(failure.VaultFailed, "Check what stands between the VM and the vault: no redirect is followed.")
	}
	return answered(failure.VaultFailed, "Check the secret's URL.")
}
