// Package registry reads images and artifacts from container registries. It speaks only HTTPS,
// and its credentials come from the settings alone, never from a Docker configuration.
package registry

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

// Config is what a Client works from.
type Config struct {
	Settings *settings.Settings
	// Getenv gives the proxy variables, SSL_CERT_FILE, SSL_CERT_DIR and AFTERBOOT_METADATA_ENDPOINT.
	Getenv func(string) string
	// Once is for looking ahead: nothing is tried twice.
	Once bool
}

// Client reads from registries under one set of settings. It is safe for concurrent use.
//
// Manifest, OpenBlob and Credential try once, and their error is a *retry.Obstacle if it may pass.
// Resolve and Download retry those until the context ends.
type Client struct {
	config Config
	pause  func(context.Context, time.Duration)

	mu             sync.Mutex
	transport      *http.Transport // nil until the first request
	identities     map[settings.Identity]*identity.Client
	authorizations map[string]string // the Authorization header, by host and repository
}

// New returns a Client. It does no I/O.
func New(config Config) *Client {
	return &Client{
		config: config, pause: retry.Pause,
		identities: map[settings.Identity]*identity.Client{}, authorizations: map[string]string{},
	}
}

// Close drops idle connections.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transport != nil {
		c.transport.CloseIdleConnections()
	}
}

// sharedTransport remembers no failure: a step may yet write a file that caCertificates names.
func (c *Client) sharedTransport() (transport *http.Transport, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transport == nil {
		c.transport, err = fetch.NewTransport(c.config.Settings, c.config.Getenv)
	}
	return c.transport, err
}

func (c *Client) loop(blocked func(*failure.Error)) retry.Loop {
	return retry.Loop{Once: c.config.Once, Blocked: blocked, Pause: c.pause}
}
