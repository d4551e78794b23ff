package registry

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch/trust"
	"github.com/afterboot/afterboot/internal/lazy"
	"github.com/afterboot/afterboot/settings"
)

const (
	// acrAudience is the same in every cloud, and opens nothing but registries.
	acrAudience = "https://containerregistry.azure.net"
	// tokenUser is the user name under which ACR takes a refresh token as a password.
	tokenUser    = "00000000-0000-0000-0000-000000000000"
	maxTokenSize = 1 << 20
)

// armAudiences are the older way in, by the end of the registry's host.
var armAudiences = map[string]string{
	".io": "https://management.azure.com/",
	".us": "https://management.usgovcloudapi.net/",
	".cn": "https://management.chinacloudapi.cn/",
}

// Credential is a login as `docker login` takes it. It is empty for a registry that is read anonymously.
type Credential struct{ Username, Password string }

// Credential returns the login for a host. For a managed identity that is a new refresh token
// from ACR, which lasts about three hours and which no redactor knows yet.
func (c *Client) Credential(ctx context.Context, host string) (Credential, error) {
	host = trust.RegistryHost(host)
	credential, err := c.credential(ctx, host)
	if err != nil {
		return Credential{}, c.explain("log in to "+host, host, err)
	}
	return credential, nil
}

func (c *Client) credential(ctx context.Context, host string) (Credential, error) {
	id := c.identityFor(host)
	if id == nil {
		login := c.config.Settings.Registries[host]
		return Credential{login.Username, login.Password}, nil
	}
	token, err := c.exchange(ctx, host, id, acrAudience)
	transient, mayPass := errors.AsType[*identity.TransientError](err)
	if mayPass && transient.NotAssigned {
		return Credential{}, &identity.TransientError{Failure: withAnonymousAdvice(transient.Failure, host), NotAssigned: true}
	}
	notIssued := failure.Has(err, failure.IdentityUnavailable) && !mayPass
	// A Resource Manager token has all of the identity's rights, so it goes only where nothing less can do.
	if notIssued || wrongAudience(err) {
		// If that fails too, the first error is the one to act on.
		if token, armErr := c.exchange(ctx, host, id, armAudiences[path.Ext(host)]); armErr == nil {
			return Credential{tokenUser, token}, nil
		}
	}
	if notIssued {
		err = withAnonymousAdvice(failure.From(err), host)
	}
	return Credential{tokenUser, token}, err
}

func withAnonymousAdvice(why *failure.Error, host string) *failure.Error {
	return failure.New(why.Code, why.Advice+anonymousAdvice(host), "%s", why)
}

// wrongAudience reports whether err is a refusal that blames the token's audience.
func wrongAudience(err error) bool {
	answer, ok := errors.AsType[*transport.Error](err)
	return ok && refused(answer) && slices.ContainsFunc(answer.Errors, func(d transport.Diagnostic) bool {
		return strings.Contains(strings.ToLower(d.Message), "audience")
	})
}

// identityFor returns the managed identity that reads a host, or nil.
func (c *Client) identityFor(host string) *identity.Client {
	login, listed := c.config.Settings.Registries[host]
	if !trust.IsACR(host) || login.Username != "" || login.Anonymous {
		return nil
	}
	id := login.Identity
	if !listed {
		id = *cmp.Or(c.config.Settings.ManagedIdentity, &settings.Identity{})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.identities[id] == nil {
		c.identities[id] = identity.New(id, c.config.Getenv)
	}
	return c.identities[id]
}

// exchange trades an identity's token for ACR's refresh token.
func (c *Client) exchange(ctx context.Context, host string, id *identity.Client, audience string) (string, error) {
	base, err := c.sharedTransport()
	if err != nil {
		return "", err
	}
	token, err := id.Token(ctx, audience)
	if err != nil {
		return "", err
	}
	form := url.Values{"grant_type": {"access_token"}, "service": {host}, "access_token": {token}}
	if tenant := tenantOf(token); tenant != "" {
		form.Set("tenant", tenant)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+host+"/oauth2/exchange", strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := (&http.Client{Transport: guard{next: base, secret: true, acrOnly: true}}).Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if err := transport.CheckError(resp, http.StatusOK); err != nil {
		return "", err
	}
	var answer transport.Token
	if json.NewDecoder(io.LimitReader(resp.Body, maxTokenSize)).Decode(&answer) != nil || answer.RefreshToken == "" {
		return "", errNoToken
	}
	return answer.RefreshToken, nil
}

var errNoToken = errors.New("the registry's login gave no token")

// tenantOf reads a token's tid claim. ACR checks the signature.
func tenantOf(token string) string {
	var claims struct {
		jwt.RegisteredClaims
		Tenant string `json:"tid"`
	}
	_, _, _ = jwt.NewParser().ParseUnverified(token, &claims) // ACR can do without
	return claims.Tenant
}

// logIn answers the challenge of a 401, and keeps the result for the image's repository.
func (c *Client) logIn(ctx context.Context, image trust.Image, header http.Header) error {
	credential, err := c.credential(ctx, image.Host)
	if err != nil {
		return err
	}
	if challenge := bearerChallenge(header); challenge != nil {
		token, err := c.bearerToken(ctx, image, credential, challenge)
		if err == nil {
			c.authorize(image, "Bearer "+token)
		}
		return err
	}
	if credential != (Credential{}) {
		c.authorize(image, "Basic "+base64.StdEncoding.EncodeToString([]byte(credential.Username+":"+credential.Password)))
	}
	return nil
}

var challengeParameter = lazy.Compile(`(\w+)=(?:"([^"]*)"|([^\s,]*))`)

func bearerChallenge(header http.Header) *transport.Challenge {
	for _, value := range header.Values("WWW-Authenticate") {
		if scheme, rest, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Bearer") {
			challenge := &transport.Challenge{Scheme: scheme, Parameters: map[string]string{}}
			for _, parameter := range challengeParameter().FindAllStringSubmatch(rest, -1) {
				challenge.Parameters[strings.ToLower(parameter[1])] = parameter[2] + parameter[3]
			}
			return challenge
		}
	}
	return nil
}

// bearerToken asks the server that the challenge names for a token that can only pull this repository.
func (c *Client) bearerToken(ctx context.Context, image trust.Image, credential Credential, challenge *transport.Challenge) (string, error) {
	base, err := c.sharedTransport()
	if err != nil {
		return "", err
	}
	registry, err := name.NewRegistry(apiHost(image.Host))
	if err != nil {
		return "", err
	}
	via := guard{next: base, secret: credential != Credential{}, acrOnly: c.identityFor(image.Host) != nil}
	login := authn.AuthConfig{Username: credential.Username, Password: credential.Password}
	if via.acrOnly {
		login = authn.AuthConfig{IdentityToken: credential.Password}
	}
	token, err := transport.Exchange(ctx, registry, authn.FromConfig(login), via, []string{"repository:" + image.Repository + ":pull"}, challenge)
	switch {
	case err == nil:
		return cmp.Or(token.AccessToken, token.Token), nil
	case token != nil:
		return "", errNoToken // the library's error quotes the answer
	case strings.Contains(err.Error(), "www-authenticate"): // the library has no type for these
		return "", failure.New(failure.UntrustedSource, "Have the registry name a token server that has HTTPS and a host name.",
			"the registry names %s as its token server, which cannot be used", trust.Display(challenge.Parameters["realm"]))
	}
	return "", err
}

func (c *Client) authorize(image trust.Image, authorization string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.authorizations[image.Name()] = authorization
}

func (c *Client) authorization(image trust.Image) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.authorizations[image.Name()]
}
