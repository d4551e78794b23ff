package app_test

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/azure/upload"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/fleet"
	"github.com/afterboot/afterboot/internal/job"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/trust"
)

// storage is every outputUri, in memory. The real one is tested in integration-test/fleet.
type storage struct {
	mu sync.Mutex
	// blobs are by their URL, and written has every entry that has arrived.
	blobs   map[string]storedEntry
	written []fleet.Entry
	logs    []string
	// isDown refuses every request, and hangs leaves them unanswered. Held has those, which may yet arrive.
	isDown, hangs bool
	held          []func() error
}

type storedEntry struct {
	fleet.Entry
	modified time.Time
}

const storageLatency = 80 * time.Millisecond

func (s *storage) connect(j *job.Job) upload.Output { return container{s, j.Settings.OutputURI} }

func (s *storage) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

type container struct {
	*storage
	uri string
}

func (container) VM(context.Context) (fleet.VM, error) { return fleet.VM{Name: "this", ID: "vm"}, nil }

func (c container) Put(ctx context.Context, name string, _ *output.Snapshot) error {
	return c.request(ctx, func() error {
		c.logs = append(c.logs, name)
		return nil
	})
}

func (c container) PutEntry(ctx context.Context, entry fleet.Entry, unchangedSince time.Time) (answered time.Time, err error) {
	url := trust.Display(c.uri) + "/" + entry.BlobName()
	err = c.request(ctx, func() error {
		answered = time.Now().Truncate(time.Second)
		if c.blobs[url].modified.After(unchangedSince) {
			return fetch.ErrReplaced
		}
		if c.blobs == nil {
			c.blobs = map[string]storedEntry{}
		}
		c.blobs[url] = storedEntry{entry, answered}
		c.written = append(c.written, entry)
		return nil
	})
	return answered, err
}

func (c container) request(ctx context.Context, carryOut func() error) error {
	if err := retry.Sleep(ctx, storageLatency); err != nil {
		return err
	}
	c.mu.Lock()
	if c.hangs {
		c.held = append(c.held, carryOut)
		c.mu.Unlock()
		<-ctx.Done()
		return ctx.Err()
	}
	defer c.mu.Unlock()
	switch {
	case c.isDown:
		return &retry.Obstacle{Failure: failure.New(failure.UploadFailed, "Wait.", "the account is down")}
	case strings.Contains(c.uri, "sig=expired"):
		return failure.New(failure.AccessDenied, "Make a new SAS.", "the SAS was refused")
	}
	return carryOut()
}
