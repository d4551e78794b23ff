// Package registry reads images and artifacts from container registries. It speaks only HTTPS,
// and its credentials come from the settings alone, never from a Docker configuration.
package registry

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/retry"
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
