package fetch

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/settings"
)

const (
	// What has arrived is synced when there is this much of it, so that little is left for the end,
	// and recorded this often, which is about what a power cut loses.
	syncSize       = 16 << 20
	recordInterval = time.Second
)

// partial is a download on disk, which takes its name in the cache only when it is whole and on disk.
type partial struct {
	cache *cache
	key   string
	file  *os.File // nil until there is something to store
	sync  func() error

	mu      sync.Mutex
	state   resumption // zero unless the download is ranged
	arrived signal
}

// resumption is what a ranged download needs to go on. On disk it lists only bytes that were synced before it was written.
type resumption struct {
	ETag  string `json:"etag"`
	Total int64  `json:"size"`
	Held  spans  `json:"held"`
}

func partialKey(file settings.File) string {
	key := sha256.Sum256([]byte(indexName(file.URI) + file.SHA256))
	return hex.EncodeToString(key[:])
}

func partialName(key string) string { return "partial-" + key }
func resumeName(key string) string  { return "resume-" + key }

// newPartial claims a key until close. If that is in use, the download gets one that no later one will find.
func (c *cache) newPartial(key string) *partial {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, taken := c.claims[key]; taken {
		key = rand.Text()
	}
	c.claims[key] = 0
	p := &partial{cache: c, key: key}
	p.sync = func() error { return p.file.Sync() }
	return p
}

// resume takes up what an earlier download recorded, and reports whether that can be used.
func (p *partial) resume() bool {
	r := durable.ReadJSON[resumption](p.cache.path(resumeName(p.key)))
	path := p.cache.path(partialName(p.key))
	isSound := isStrong(r.ETag) && httpguts.ValidHeaderFieldValue(r.ETag) && r.Total > 0 && r.Held.fit(r.Total)
	if info, err := os.Stat(path); err != nil || !isSound || info.Size() != r.Total {
		return false
	}
	if file, err := durable.OpenFile(path, os.O_RDWR, 0); err == nil {
		p.file, p.state = file, r
	}
	return p.file != nil
}

func (p *partial) restart() (err error) {
	if err := errors.Join(p.cache.create(), p.remove()); err != nil {
		return err
	}
	p.file, err = durable.OpenFile(p.cache.path(partialName(p.key)), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	return err
}

// split makes a download that has just been restarted a ranged one.
func (p *partial) split(etag string, total int64) error {
	p.state = resumption{ETag: etag, Total: total}
	return p.file.Truncate(total)
}

func (p *partial) isRanged() bool { return p != nil && p.state.Total > 0 }

func (p *partial) has() spans {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state.Held
}

func (p *partial) writeAt(data []byte, at int64) error {
	if _, err := p.file.WriteAt(data, at); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state.Held = p.state.Held.with(span{at, at + int64(len(data))})
	p.arrived.send()
	return nil
}

// awaitMore returns what is held, once that has a longer prefix or a larger size than these, or ctx ends.
func (p *partial) awaitMore(ctx context.Context, prefix, size int64) spans {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ctx.Err() == nil && p.state.Held.prefix() <= prefix && p.state.Held.size() <= size {
		p.arrived.await(ctx, &p.mu, nil)
	}
	return p.state.Held
}

// record makes what is held outlast a power cut. Bytes that arrive meanwhile are left for the next time.
func (p *partial) record() error {
	p.mu.Lock()
	state := p.state
	p.mu.Unlock()
	if err := p.sync(); err != nil {
		return err
	}
	return p.cache.write(resumeName(p.key), state)
}

// keepSynced puts pieces on disk while they arrive, and the last of them once arrived is closed.
func (p *partial) keepSynced(arrived <-chan struct{}) (err error) {
	synced := p.has().size()
	recorded, recordedAt := synced, time.Now()
	for look := time.Tick(20 * time.Millisecond); err == nil; {
		select {
		case <-arrived:
			return p.sync()
		case <-look:
		}
		switch size := p.has().size(); {
		case size > recorded && time.Since(recordedAt) >= recordInterval:
			err = p.record()
			synced, recorded, recordedAt = size, size, time.Now()
		case size-synced >= syncSize:
			err = p.sync()
			synced = size
		}
	}
	return err
}

// commit gives the content its name.
func (p *partial) commit(digest string) error {
	if err := errors.Join(p.sync(), p.file.Close()); err != nil {
		return err
	}
	return p.cache.admit(p.file.Name(), digest)
}

// remove deletes the record first, and for good, so that it can never describe other bytes.
func (p *partial) remove() error {
	_ = p.file.Close() // which may be nil
	p.file, p.state = nil, resumption{}
	if err := durable.Remove(p.cache.path(resumeName(p.key))); err != nil {
		return err
	}
	return durable.RemoveAll(p.cache.path(partialName(p.key)))
}

// close ends the claim. With keep, a ranged download stays to be resumed. What cannot be removed is left to prune.
func (p *partial) close(keep bool) {
	if keep && p.isRanged() {
		_ = p.file.Close()
	} else {
		_ = p.remove()
	}
	p.cache.mu.Lock()
	defer p.cache.mu.Unlock()
	delete(p.cache.claims, p.key)
}
