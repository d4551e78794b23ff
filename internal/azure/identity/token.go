package identity

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/AzureAD/microsoft-authentication-library-for-go/apps/managedidentity"
	"github.com/golang-jwt/jwt/v5"

	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

const tokenPath = "/metadata/identity/oauth2/token"

// token is an access token, and how long it lasts from the moment at which it came.
type token struct {
	text     string
	lifetime time.Duration
}

// token makes one request. The token is empty unless the answer holds one.
//
// The SDK is not used for this. It cannot be told to ask Azure: it turns to another service
// at the sight of a file or a variable, such as those that Azure Arc leaves behind.
func (s *Service) token(ctx context.Context, id settings.Identity, audience string) (token, answer) {
	query := url.Values{"api-version": {"2018-02-01"}, "resource": {audience}}
	if parameter, value := selector(id); value != nil {
		query.Set(parameter, value.String())
	}
	got := s.get(ctx, tokenPath+"?"+query.Encode())
	var content struct {
		AccessToken string      `json:"access_token"`
		ExpiresIn   json.Number `json:"expires_in"`
		ExpiresOn   json.Number `json:"expires_on"`
	}
	if got.Status != http.StatusOK || json.Unmarshal(got.Body, &content) != nil {
		return token{}, got
	}
	seconds, _ := content.ExpiresIn.Int64() // a token with no lifetime is used once
	// The end is read against Azure's clock, since this machine's may be far from it.
	if end, err := content.ExpiresOn.Int64(); err == nil && got.Header.Get("Date") != "" {
		seconds = end - web.ServerTime(got.Header).Unix()
	}
	return token{content.AccessToken, time.Duration(seconds) * time.Second}, got
}

// Claims is what Afterboot reads in a token. Nothing rests on it, so the signature is not checked.
type Claims struct {
	jwt.RegisteredClaims
	ObjectID string `json:"oid"`
	Tenant   string `json:"tid"`
}

// ClaimsOf returns empty claims for a token that cannot be read.
func ClaimsOf(token string) Claims {
	var claims Claims
	_, _, _ = jwt.NewParser().ParseUnverified(token, &claims)
	return claims
}

// tokenFromElsewhere is for a machine outside Azure. It asks whichever service the SDK finds, such as Azure Arc's agent.
// If there is no such service, the token is empty and the error is nil.
func (s *Service) tokenFromElsewhere(ctx context.Context, id settings.Identity, audience string) (token, error) {
	source, err := managedidentity.GetSource()
	if err != nil || source == managedidentity.DefaultToIMDS {
		return token{}, nil //nolint:nilerr // the SDK finds no service
	}
	_, selected := selector(id)
	credential, err := azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{
		ID: selected,
		ClientOptions: azcore.ClientOptions{
			Transport: s.Web.Following(web.NoRedirects),
			Retry:     policy.RetryOptions{MaxRetries: -1, TryTimeout: s.Web.AskTimeout},
		},
	})
	var got azcore.AccessToken
	if err == nil {
		got, err = credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{audience + "/.default"}})
	}
	if err != nil {
		return token{}, fmt.Errorf("%s gave none either: %w", source, err)
	}
	return token{got.Token, time.Until(got.ExpiresOn)}, nil
}

// selector returns how the metadata service's query and the SDK name an identity. The system's own has no name.
func selector(id settings.Identity) (parameter string, value azidentity.ManagedIDKind) {
	switch {
	case id.ClientID != "":
		return "client_id", azidentity.ClientID(id.ClientID)
	case id.ObjectID != "":
		return "object_id", azidentity.ObjectID(id.ObjectID)
	case id.ResourceID != "":
		return "msi_res_id", azidentity.ResourceID(id.ResourceID)
	}
	return "", nil
}
