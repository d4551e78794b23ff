//go:build integration

package containers

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/afterboot/afterboot/internal/sim"
)

// What a registry behind an ACR must be told about its tokens.
const (
	ACRIssuer = "Azure Container Registry"
	// ACRStorage is the host that an ACR sends requests for blobs on to.
	ACRStorage = "acrdata.blob.core.windows.net"
)

// acrAudience is the only one that an ACR which has turned off Resource Manager's tokens takes.
const acrAudience = "https://containerregistry.azure.net"

// ACRRequest is one request to an ACR or to its storage.
type ACRRequest struct {
	Host, Path, Range string
	// Secrets are the credentials that it carried or was answered with.
	Secrets []string
}

// ACR is what Azure adds to a container registry, as an http.Handler: the exchange of an identity's
// token, roles, and redirects to storage. The registry behind it checks the tokens that it signs.
type ACR struct {
	sim.Journal[ACRRequest]
	metadata *sim.Metadata
	registry http.Handler
	signer   tls.Certificate

	mu       sync.Mutex
	denied   bool
	sessions map[string]bool   // for each refresh token, whether it may pull
	signed   map[string]string // for each signature of a URL in storage, the token that got it
}

// NewACR returns an ACR at which each of a machine's identities has AcrPull. The registry must
// trust authority for tokens, and name https://HOST/oauth2/token as its realm.
func NewACR(metadata *sim.Metadata, authority *sim.Authority, registry http.Handler) (*ACR, error) {
	signer, err := authority.Issue("tokens")
	return &ACR{
		metadata: metadata, registry: registry, signer: signer,
		sessions: map[string]bool{}, signed: map[string]string{},
	}, err
}

// Deny takes the role away, or gives it back. A refresh token keeps what held when it was made.
func (a *ACR) Deny(denied bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.denied = denied
}

func (a *ACR) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := ACRRequest{Host: r.Host, Path: r.URL.Path, Range: r.Header.Get("Range")}
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	for _, secret := range []string{credential, r.PostFormValue("access_token"), r.PostFormValue("refresh_token")} {
		if secret != "" {
			request.Secrets = append(request.Secrets, secret)
		}
	}
	issue, isLogin := map[string]func(*http.Request) (string, string){"/oauth2/exchange": a.exchange, "/oauth2/token": a.token}[r.URL.Path]
	if !isLogin {
		a.Record(request)
		a.serveContent(w, r)
		return
	}
	key, token := issue(r)
	if token == "" {
		a.Record(request)
		http.Error(w, `{"errors": [{"code": "UNAUTHORIZED", "message": "authentication required"}]}`, http.StatusUnauthorized)
		return
	}
	request.Secrets = append(request.Secrets, token)
	a.Record(request)
	_ = json.NewEncoder(w).Encode(map[string]string{key: token}) // fails only if the client has gone
}

func (a *ACR) exchange(r *http.Request) (key, token string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, err := a.metadata.Verify(r.PostFormValue("access_token"), acrAudience)
	if err != nil || r.PostFormValue("grant_type") != "access_token" || r.PostFormValue("service") != r.Host {
		return "", ""
	}
	token = "refresh-" + rand.Text()
	a.sessions[token] = !a.denied
	return "refresh_token", token
}

// token takes a refresh token in a form, or as a password. Without the role the answer is a token that opens nothing.
func (a *ACR) token(r *http.Request) (key, token string) {
	_, refresh, _ := r.BasicAuth()
	if r.PostFormValue("grant_type") == "refresh_token" {
		refresh = r.PostFormValue("refresh_token")
	}
	a.mu.Lock()
	mayPull, known := a.sessions[refresh]
	a.mu.Unlock()
	if !known {
		return "", ""
	}
	type grant struct {
		Type    string   `json:"type"`
		Name    string   `json:"name"`
		Actions []string `json:"actions"`
	}
	access := []grant{}
	if scope := strings.Split(r.FormValue("scope"), ":"); mayPull && len(scope) == 3 {
		access = append(access, grant{Type: scope[0], Name: scope[1], Actions: []string{"pull"}})
	}
	now := time.Now()
	unsigned := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.MapClaims{
		"iss": ACRIssuer, "aud": r.FormValue("service"), "nbf": now.Unix(), "exp": now.Add(time.Hour).Unix(), "access": access,
	})
	unsigned.Header["x5c"] = []string{base64.StdEncoding.EncodeToString(a.signer.Certificate[0])}
	token, _ = unsigned.SignedString(a.signer.PrivateKey) // no token is a refusal
	return "access_token", token
}

func (a *ACR) serveContent(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	authorization, signature := r.Header.Get("Authorization"), ""
	if r.Host == ACRStorage {
		authorization = a.signed[r.URL.Query().Get("sig")]
	} else if authorization != "" && strings.Contains(r.URL.Path, "/blobs/") {
		signature = rand.Text()
		a.signed[signature] = authorization
	}
	a.mu.Unlock()
	if signature != "" {
		http.Redirect(w, r, "https://"+ACRStorage+r.URL.Path+"?sig="+signature, http.StatusTemporaryRedirect)
		return
	}
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", authorization)
	a.registry.ServeHTTP(w, r)
}
