// Package registry reads images and artifacts from container registries. It speaks only HTTPS,
// and its credentials come from the settings alone, never from a Docker configuration.
package registry

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

// Config is what a Client works from.
type Config struct {
	Settings *settings.Settings
	Web      *web.Client
	Metadata *identity.Service
	// Once is for looking ahead: nothing is tried twice.
	Once bool
}

// Client reads from registries under one set of settings. It is safe for concurrent use.
//
// Resolve retries what may pass until the context ends. The other methods try once, and their error is
// a *retry.Obstacle if it may pass.
type Client struct {
	config Config
	pause  func(context.Context, time.Duration)
	places sync.Map // for a layer's digest, the *url.URL to which its registry has redirected
	tokens atomic.Pointer[auth.Cache]
}

// New returns a Client. It does no I/O.
func New(config Config) *Client {
	c := &Client{config: config, pause: retry.Pause}
	c.forgetTokens()
	return c
}

func (c *Client) forgetTokens() { c.tokens.Store(new(auth.NewCache())) }

const (
	// acrAudience is the same in every cloud, and opens nothing but registries.
	acrAudience = "https://containerregistry.azure.net"
	// tokenUser is the user name under which ACR takes a refresh token as a password.
	tokenUser    = "00000000-0000-0000-0000-000000000000"
	maxTokenSize = 1 << 20
)

// Login returns what `docker login` takes for a host, which is nothing for one that is read anonymously. For a managed
// identity the password is a new refresh token from ACR, which lasts about three hours and which no redactor knows yet.
func (c *Client) Login(ctx context.Context, host string) (username, password string, err error) {
	host = trust.RegistryHost(host)
	credential, err := c.credential(ctx, host)
	if err != nil {
		return "", "", c.explain("log in to "+host, host, err)
	}
	return credential.Username, credential.Password, nil
}

func (c *Client) credential(ctx context.Context, host string) (auth.Credential, error) {
	id := c.identityFor(host)
	if id == nil {
		login := c.config.Settings.Registries[host]
		return auth.Credential{Username: login.Username, Password: login.Password}, nil
	}
	token, err := id.Token(ctx, acrAudience)
	if why, ok := errors.AsType[*failure.Error](err); ok {
		return auth.Credential{}, retry.Reworded(err, failure.New(why.Code, why.Advice+anonymousAdvice(host), "%s", why))
	} else if err != nil {
		return auth.Credential{}, err
	}
	refreshToken, err := c.exchange(ctx, host, token)
	return auth.Credential{Username: tokenUser, Password: refreshToken, RefreshToken: refreshToken}, err
}

// identityFor returns the managed identity that reads a host, or nil.
func (c *Client) identityFor(host string) *identity.Client {
	login, listed := c.config.Settings.Registries[host]
	switch {
	case !trust.IsACR(host), login.Username != "", login.Anonymous:
		return nil
	case listed:
		return c.config.Metadata.Identity(&login.Identity)
	}
	return c.config.Metadata.Identity(c.config.Settings.ManagedIdentity)
}

// exchange trades an identity's token for ACR's refresh token.
func (c *Client) exchange(ctx context.Context, host, token string) (string, error) {
	form := url.Values{"grant_type": {"access_token"}, "service": {host}, "access_token": {token}}
	if tenant := identity.ClaimsOf(token).Tenant; tenant != "" {
		form.Set("tenant", tenant)
	}
	address := &url.URL{Scheme: "https", Host: host, Path: "/oauth2/exchange"}
	answer, err := c.config.Web.Ask(ctx, web.Question{
		Method: http.MethodPost, URL: address.String(), Body: []byte(form.Encode()), Limit: maxTokenSize,
		Header: http.Header{"Content-Type": {"application/x-www-form-urlencoded"}},
	})
	var issued struct {
		RefreshToken string `json:"refresh_token"`
	}
	switch {
	case err != nil:
		return "", err
	case answer.Status != http.StatusOK:
		return "", refusal{Answer: answer, url: address}
	case json.Unmarshal(answer.Body, &issued) != nil, issued.RefreshToken == "":
		return "", errors.New("the registry's login gave no token")
	}
	return issued.RefreshToken, nil
}
