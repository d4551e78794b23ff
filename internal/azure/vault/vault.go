// Package vault gives the settings' secrets by name, be they written there or kept in Key Vault.
// What it reads stays in memory.
package vault

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

// How much Recall may cost while a vault is out of reach.
const (
	recallTries   = 3
	recallTimeout = 5 * time.Second
)

// Config is what Secrets works from.
type Config struct {
	Settings *settings.Settings
	// Once is for looking ahead: nothing is tried twice.
	Once     bool
	Web      *web.Client
	Metadata *identity.Service
}

// Secrets reads each secret when it is first asked for, and then keeps to that value.
// It is safe for concurrent use.
type Secrets struct {
	config   Config
	identity *identity.Client
	remote   map[string]*remote // by URL
	recalls  atomic.Int32

	mu    sync.Mutex
	added []string
}

// remote is a secret in Key Vault.
type remote struct {
	turn  chan struct{} // full while it is being read
	value atomic.Pointer[string]
}

// New does no I/O.
func New(config Config) *Secrets {
	s := &Secrets{config: config, identity: config.Metadata.Identity(config.Settings.ManagedIdentity), remote: map[string]*remote{}}
	for _, secret := range config.Settings.Secrets {
		if secret.KeyVault != "" {
			s.remote[secret.KeyVault] = &remote{turn: make(chan struct{}, 1)}
		}
	}
	return s
}

// Value returns a secret, and retries what may pass until ctx ends. Report may be nil.
func (s *Secrets) Value(ctx context.Context, name string, report func(fetch.Progress)) (string, error) {
	value, known := s.Lookup(name)
	if known {
		return value, nil
	}
	err := fetch.Persist(ctx, retry.Loop{Once: s.config.Once}, "the secret "+name, report, func() (err error) {
		value, err = s.Try(ctx, name)
		return err
	})
	return value, err
}

// Try is Value with one try. Its error is a *retry.Obstacle, or else final.
func (s *Secrets) Try(ctx context.Context, name string) (string, error) {
	if value, known := s.Lookup(name); known {
		return value, nil
	}
	url := s.config.Settings.Secrets[name].KeyVault
	r := s.remote[url]
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return "", web.Unreachable(failure.VaultFailed, "read the secret "+name, errors.New("an earlier request has had no answer yet"))
	}
	if value, known := s.Lookup(name); known {
		return value, nil
	}
	value, err := s.read(ctx, name, url)
	if err == nil {
		r.value.Store(&value)
	}
	return value, err
}

// Lookup returns a secret if that takes no request. A name that the settings lack is empty.
func (s *Secrets) Lookup(name string) (value string, known bool) {
	secret := s.config.Settings.Secrets[name]
	if secret.KeyVault == "" {
		return secret.Text, true
	}
	if read := s.remote[secret.KeyVault].value.Load(); read != nil {
		return *read, true
	}
	return "", false
}

// Add makes credentials Known that have no name, such as a registry's tokens.
func (s *Secrets) Add(values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.added = slices.Compact(slices.Sorted(slices.Values(append(s.added, values...))))
}

// Known returns every value that is at hand.
func (s *Secrets) Known() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	values := slices.Clone(s.added)
	for name := range s.config.Settings.Secrets {
		if value, known := s.Lookup(name); known {
			values = append(values, value)
		}
	}
	return values
}

// Recall reads the wanted secrets only so that they are Known. It cannot fail, never takes long,
// and after a few calls that left some unread it stops trying.
func (s *Secrets) Recall(ctx context.Context, wanted func(name string) bool) {
	if s.recalls.Load() >= recallTries {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, recallTimeout)
	defer cancel()
	var reads errgroup.Group
	for name := range s.config.Settings.Secrets {
		if _, known := s.Lookup(name); !known && wanted(name) {
			reads.Go(func() error {
				_, err := s.Try(ctx, name)
				return err
			})
		}
	}
	if reads.Wait() != nil {
		s.recalls.Add(1)
	}
}
