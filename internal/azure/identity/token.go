package identity

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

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
	switch {
	case id.ClientID != "":
		query.Set("client_id", id.ClientID)
	case id.ObjectID != "":
		query.Set("object_id", id.ObjectID)
	case id.ResourceID != "":
		query.Set("msi_res_id", id.ResourceID)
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
