// Package fetch downloads the files that settings name into a cache, verifies them,
// and places them in a step's folder. It writes blobs too, under the same rules for credentials.
package fetch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/activity"
	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

// Machine is what a Fetcher needs of the host.
type Machine interface {
	host.Files
	host.Disks
}

// Config is what a Fetcher works from.
type Config struct {
	Machine  Machine
	Settings *settings.Settings
	// CacheDir is created, with mode 0700, when it is first needed.
	CacheDir string
	// Boot identifies this boot. Without it, cached content is hashed and copied at every use.
	Boot string
	// ReadOnly is for looking ahead: nothing is stored or removed, and nothing is tried twice.
	ReadOnly bool
	// Registry reads oci:// files and the layers of images.
	Registry Registry
	Web      *web.Client
	Metadata *identity.Service
}

// Progress is the state of one download.
type Progress = activity.Update

// Persist repeats try as the loop says. Report, which may be nil, hears under this name what stands in the way.
func Persist(ctx context.Context, loop retry.Loop, name string, report func(Progress), try func() error) error {
	loop.Blocked = func(obstacle *failure.Error) {
		if report != nil {
			report(Progress{Name: name, Total: -1, Obstacle: obstacle})
		}
	}
	loop.Blocked(nil)
	err := loop.Run(ctx, try)
	if err == nil {
		loop.Blocked(nil)
	}
	return err
}

// Fetcher gets files under one set of settings. It is safe for concurrent use.
//
// Methods that take a context retry what may pass until the context ends, and then return an error
// that wraps the context's. They call report, which may be nil, on the caller's goroutine.
type Fetcher struct {
	config   Config
	cache    *cache
	identity *identity.Client // nil if the settings have none
	pause    func(context.Context, time.Duration)
	now      func() time.Time
	lanes    lanes
	gates    sync.Map // for a host, its *gate
	flights  sync.Map // for a flightKey, its *flight

	stamping sync.RWMutex // keeps AskAgain apart from storing an answer
	stamp    stamp
}

// New returns a Fetcher. It does no I/O.
func New(config Config) *Fetcher {
	f := &Fetcher{config: config, cache: newCache(config.Machine, config.CacheDir, config.Boot), pause: retry.Pause, now: time.Now}
	if id := config.Settings.ManagedIdentity; id != nil {
		f.identity = config.Metadata.Identity(id)
	}
	return f
}

// Digest returns the SHA-256 of a file's content, in hex. For a pinned file that is its pin.
// Any other file is downloaded into the cache, unless it is there already and either recheck is
// false or the server says that its ETag still holds.
func (f *Fetcher) Digest(ctx context.Context, file settings.File, recheck bool, report func(Progress)) (string, error) {
	t, err := f.newTransfer(file, report)
	if err != nil {
		return "", err
	}
	if file.SHA256 != "" {
		return file.SHA256, nil
	}
	if known, found := f.cache.lookup(file.URI); found && !recheck {
		return known.Digest, nil
	}
	f.join(ctx, file, report)
	return f.resolve(ctx, t, recheck)
}

// resolve finds out what an unpinned file holds.
func (f *Fetcher) resolve(ctx context.Context, t *transfer, recheck bool) (string, error) {
	known, found := f.cache.lookup(t.file.URI)
	switch {
	case !found:
	case !recheck:
		return known.Digest, nil
	case known.ForCustomScript != t.gunzips(): // the same ETag can stand for other content
	case within(known.Update, f.stampNow().update):
		return known.Digest, nil
	default:
		t.unless = known.ETag
	}
	got, err := f.download(ctx, t)
	if !errors.Is(err, errNotModified) {
		return got.Digest, err
	}
	if t.asked.update != "" {
		_ = f.remember(indexName(t.file.URI), known, t.asked) // at worst it is asked about again
	}
	return known.Digest, nil
}

// Ensure makes sure that the cache holds the file's content with this digest, which came from
// Digest. It checks what is there, and downloads again if that is missing, damaged or edited.
func (f *Fetcher) Ensure(ctx context.Context, file settings.File, digest string, report func(Progress)) error {
	t, err := f.newTransfer(file, report)
	if err != nil {
		return err
	}
	if err := f.ensure(ctx, t, digest); err != nil {
		return err
	}
	if file.Extract && IsWebPage(f.cache.head(digest)) {
		return webPageFailure(failure.ArchiveInvalid, file, "an archive")
	}
	return nil
}

func (f *Fetcher) ensure(ctx context.Context, t *transfer, digest string) error {
	if f.config.ReadOnly {
		return errors.New("cannot store a file: the cache is read-only")
	}
	if !f.cache.has(digest) {
		f.join(ctx, t.file, t.report)
	}
	if f.cache.intact(ctx, digest) {
		return nil
	}
	t.expected = digest
	_, err := f.download(ctx, t)
	return err
}

// download runs a transfer into the cache, from where an earlier one was cut off.
func (f *Fetcher) download(ctx context.Context, t *transfer) (got version, err error) {
	if f.config.ReadOnly {
		return t.run(ctx)
	}
	t.asked = f.stampNow()
	t.part = f.cache.newPartial(partialKey(t.file))
	defer func() {
		// What has arrived stays unless it is wrong, or the disk is the trouble.
		interrupted := err != nil && ctx.Err() != nil
		t.part.close(interrupted || (isFailure(err) && !isWrongContent(err)))
	}()
	resumed := t.part.resume()
	if earlier := t.part.state; resumed {
		t.etag, t.progress.Total, t.progress.Done = earlier.ETag, earlier.Total, earlier.Held.size()
	}
	got, err = t.run(ctx)
	if resumed && isWrongContent(err) { // the fault may be the disk's
		t.etag = ""
		got, err = t.run(ctx)
	}
	if err != nil {
		return version{}, err
	}
	if err := t.part.commit(got.Digest); err != nil {
		return version{}, t.cannotStore(err)
	}
	if t.file.SHA256 == "" {
		return got, t.cannotStore(f.remember(indexName(t.file.URI), got, t.asked))
	}
	return got, t.cannotStore(durable.SyncDir(f.cache.dir))
}

func isWrongContent(err error) bool {
	return failure.Has(err, failure.HashMismatch) || failure.Has(err, failure.ImageInvalid)
}

// Read returns the content of a list of steps. It is never written to disk, as it may hold SAS URLs.
func (f *Fetcher) Read(ctx context.Context, file settings.File, report func(Progress)) ([]byte, error) {
	files, err := f.Expand(ctx, file, true, report)
	if err != nil {
		return nil, err
	} else if len(files) > 1 {
		return nil, failure.New(failure.SettingsInvalid, "Pick one with name.", "%s holds %d files, and one is wanted", file.URI, len(files))
	}
	t, err := f.newTransfer(files[0], report)
	if err != nil {
		return nil, err
	}
	t.limit, t.headSize = maxReadSize, maxReadSize
	if _, err := t.run(ctx); err != nil {
		return nil, err
	}
	if IsWebPage(t.head) {
		return nil, webPageFailure(failure.SettingsInvalid, file, "a list of steps")
	}
	return t.head, nil
}

const maxReadSize = 4 << 20
