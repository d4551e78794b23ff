package identity

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/afterboot/afterboot/settings"
)

const tokenURL = "http://" + metadataHost + "/metadata/identity/oauth2/token"

// token is an access token, and how long it lasts from the moment at which it came.
type token struct {
	text     string
	lifetime time.Duration
}

// token makes one request. The token is empty unless the answer holds one.
//
// The SDK is not used for this. It cannot be told to ask Azure: it turns to another service
// at the sight of a file or a variable, such as those that Azure Arc leaves behind.
func (s *metadataService) token(ctx context.Context, id settings.Identity, audience string) (token, answer) {
	query := url.Values{"api-version": {"2018-02-01"}, "resource": {audience}}
	switch {
	case id.ClientID != "":
		query.Set("client_id", id.ClientID)
	case id.ObjectID != "":
		query.Set("object_id", id.ObjectID)
	case id.ResourceID != "":
		query.Set("msi_res_id", id.ResourceID)
	}
	body, got := s.get(ctx, tokenURL+"?"+query.Encode())
	var content struct {
		AccessToken string      `json:"access_token"`
		ExpiresIn   json.Number `json:"expires_in"`
		ExpiresOn   json.Number `json:"expires_on"`
	}
	if got.status != http.StatusOK || json.Unmarshal(body, &content) != nil {
		return token{}, got
	}
	seconds, _ := content.ExpiresIn.Int64() // a token with no lifetime is used once
	// The end is read against Azure's clock, since this machine's may be far from it.
	if end, err := content.ExpiresOn.Int64(); err == nil && !got.date.IsZero() {
		seconds = end - got.date.Unix()
	}
	return token{content.AccessToken, time.Duration(seconds) * time.Second}, got
}
