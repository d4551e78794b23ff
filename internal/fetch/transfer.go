package fetch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

const (
	reportInterval = 100 * time.Millisecond
	bufferSize     = 64 << 10
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// sink receives a file's bytes. restart is called before the first, and whenever they start over.
type sink interface {
	io.Writer
	restart() error
}

// transfer is one download, across all its attempts.
type transfer struct {
	file      settings.File
	display   string
	source    source
	unless    string // an ETag that makes the download needless
	limit     int64
	expected  string // the digest that Ensure is after
	once      bool
	isOfImage bool // it is a layer of an image, and limit is its size
	gunzips   bool // undo a Content-Encoding of gzip, as Custom Script does
	pause     func(context.Context, time.Duration)
	report    func(Progress)
	gate      func() *gate
	lanes     *lanes
	rank      int // lower is needed sooner
	// makeRoom, if it is set, may refuse a file by its size.
	makeRoom func(size int64) error
	// askingAnew, if it is set, is called before each request that builds on no earlier answer.
	askingAnew func()

	progress    Progress
	reported    time.Time
	sum         hash.Hash // of the first bytes that the sink holds
	hashed      int64     // how many, which is all of them unless the download is ranged
	etag        string    // of the version that they are from
	gunzipping  bool      // that version is being decompressed, so its offsets are not the server's
	head        []byte    // its first bytes
	falseStarts int
}

func (f *Fetcher) newTransfer(file settings.File, report func(Progress)) (*transfer, error) {
	source, err := f.sourceOf(file)
	if err != nil {
		return nil, err
	}
	return &transfer{
		file: file, display: trust.Display(file.URI), source: source, limit: math.MaxInt64,
		once: f.config.ReadOnly, pause: f.pause, report: report, lanes: &f.lanes,
		gate:     func() *gate { return f.gateOf(file.URI, false) },
		progress: Progress{Name: file.Name, Total: -1}, sum: sha256.New(),
		gunzips: f.config.Settings.IsCustomScript(),
	}, nil
}

// run returns when dst holds the whole file, checked against its pin.
func (t *transfer) run(ctx context.Context, dst sink) (version, error) {
	var furthest int64
	if ctx.Err() == nil { // or this would wipe the obstacle of the prefetch that used up the time
		t.tell()
	}
	err := retry.Loop{Once: t.once, Blocked: t.blocked, Pause: t.pause}.Run(ctx, func() error {
		err := t.attempt(ctx, dst)
		for errors.Is(err, errCannotResume) {
			t.etag = ""
			t.falseStarts++
			err = t.attempt(ctx, dst)
		}
		if cut, ok := errors.AsType[web.Broken](err); ok {
			err = t.cutOff(cut)
		}
		// Getting the same first bytes again and again is not progress.
		if blocked, ok := errors.AsType[*retry.Obstacle](err); ok && t.progress.Done > furthest {
			furthest, blocked.Progressed = t.progress.Done, true
		}
		return err
	})
	switch {
	case err == nil:
		t.blocked(nil)
		return t.verify()
	case errors.Is(err, errNotModified):
		t.blocked(nil)
	case ctx.Err() != nil:
		err = fmt.Errorf("cannot download %s: %w", t.display, ctx.Err())
	}
	return version{}, err
}

func (t *transfer) blocked(why *failure.Error) {
	t.progress.Obstacle = why
	t.tell()
}

// isStrong reports whether an ETag proves that two parts belong together, as nothing else does.
func isStrong(etag string) bool { return etag != "" && !strings.HasPrefix(etag, "W/") }

func (t *transfer) nextRequest(part *partial) request {
	switch {
	case !isStrong(t.etag), t.gunzipping:
	case part.isRanged():
		return t.nextPiece(part)
	case t.progress.Done > 0:
		return request{offset: t.progress.Done, ifMatch: t.etag}
	}
	return request{unless: t.unless}
}

// open makes one request, in its turn. It is safe for concurrent use.
func (t *transfer) open(ctx context.Context, r request) (*stream, error) {
	leave, err := t.gate().enter(ctx, t.display)
	if err != nil {
		return nil, err
	}
	s, err := t.source.open(ctx, r)
	leave(err)
	return s, err
}

func (t *transfer) attempt(ctx context.Context, dst sink) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	part, _ := dst.(*partial) // only the cache takes bytes out of order
	r := t.nextRequest(part)
	if r.ifMatch == "" && t.askingAnew != nil {
		t.askingAnew()
	}
	s, err := t.open(ctx, r)
	if err != nil {
		return err
	}
	defer s.body.Close()
	t.gunzipping = t.gunzips && strings.EqualFold(s.header.Get("Content-Encoding"), "gzip")
	if t.gunzipping {
		if r.ifMatch != "" {
			return errCannotResume // the bytes at hand are from a download that kept the encoding
		}
		s = t.gunzipped(s)
	}
	if resumes := r.ifMatch != "" && s.offset == r.offset && (s.offset > 0 || s.etag == r.ifMatch); !resumes {
		err = t.startOver(s, dst, part)
	} else if t.progress.Total >= 0 && s.total != t.progress.Total {
		err = errCannotResume
	}
	if err != nil {
		return err
	}
	if t.progress.Total = s.total; part.isRanged() {
		return t.inRanges(ctx, cancel, s, part)
	}
	return t.inOneStream(s, dst)
}

// startOver makes the sink ready for a stream that starts at the first byte.
func (t *transfer) startOver(s *stream, dst sink, part *partial) error {
	if s.total > t.limit {
		return t.tooLarge()
	}
	if t.makeRoom != nil {
		size := s.total
		if size < 0 {
			size, t.limit = assumedSize, assumedSize
		}
		if err := t.makeRoom(size); err != nil {
			return t.cannotStore(err)
		}
	}
	t.progress.Done, t.hashed, t.etag = 0, 0, s.etag
	t.head = nil
	t.sum.Reset()
	err := dst.restart()
	if err == nil && part != nil && s.ranges && isStrong(s.etag) && t.falseStarts < maxFalseStarts {
		err = part.split(s.etag, s.total)
	}
	return t.cannotStore(err)
}

func (t *transfer) inOneStream(s *stream, dst sink) error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for {
		n, readErr := s.body.Read(buffer[:])
		if err := t.store(buffer[:n], dst); err != nil {
			return err
		}
		switch {
		case readErr == nil:
		case !errors.Is(readErr, io.EOF):
			return readErr
		case s.total >= 0 && t.progress.Done != s.total:
			return web.Broken{Cause: fmt.Errorf("the server announced %d bytes", s.total)}
		default:
			t.progress.Total = t.progress.Done
			return nil
		}
	}
}

func (t *transfer) store(data []byte, dst sink) error {
	if len(data) == 0 {
		return nil
	}
	if int64(len(data)) > t.limit-t.progress.Done {
		return t.tooLarge()
	}
	if _, err := dst.Write(data); err != nil {
		return t.cannotStore(err)
	}
	t.head = append(t.head, data[:min(len(data), headSize-len(t.head))]...)
	t.sum.Write(data)
	t.hashed += int64(len(data))
	t.advance(t.hashed)
	return nil
}

// advance notes how many bytes have arrived. Any new ones end an obstacle.
func (t *transfer) advance(done int64) {
	unblocked := t.progress.Obstacle != nil && done > t.progress.Done
	if t.progress.Done = done; unblocked {
		t.blocked(nil)
	} else if t.progress.Obstacle == nil && time.Since(t.reported) >= reportInterval {
		t.tell()
	}
}

func (t *transfer) tell() {
	t.reported = time.Now()
	if t.report != nil {
		t.report(t.progress)
	}
}

func (t *transfer) verify() (version, error) {
	got := version{Digest: hex.EncodeToString(t.sum.Sum(nil)), ETag: t.etag, ForCustomScript: t.gunzips}
	if pin := t.file.SHA256; pin != "" && got.Digest != pin {
		if _, ok := t.file.Artifact(); ok {
			return version{}, t.corrupt("the SHA-256 " + got.Digest + " for " + pin)
		}
		if isStrayPage(t.file, t.head) {
			return version{}, webPageFailure(failure.HashMismatch, t.file, "the file with the SHA-256 "+pin)
		}
		return version{}, failure.New(failure.HashMismatch,
			"If the file was meant to change, update sha256. If not, find out who changed it.",
			"%s has the SHA-256 %s, but the settings say %s", t.display, got.Digest, pin)
	}
	if t.expected != "" && got.Digest != t.expected {
		return version{}, failure.New(failure.HashMismatch, "Update the extension to run the step with the new content.",
			"%s changed after it was checked: its SHA-256 was %s and is now %s", t.display, t.expected, got.Digest)
	}
	return got, nil
}

func (t *transfer) cutOff(err error) error {
	return &retry.Obstacle{Failure: failure.New(failure.DownloadFailed, web.NetworkAdvice,
		"the download of %s broke off after %d bytes: %s", t.display, t.progress.Done, web.WithoutSecrets(err))}
}

func (t *transfer) corrupt(sent string) error {
	advice := "Push the artifact again, and update the extension."
	if t.isOfImage {
		advice = "Push the image again, and update the extension."
	}
	return failure.New(failure.ImageInvalid, advice,
		"%s in %s is corrupt: the registry sent %s", t.file.Name, t.display, sent)
}

func (t *transfer) tooLarge() error {
	if t.isOfImage {
		return t.corrupt("more than its manifest says")
	}
	return failure.New(failure.SettingsInvalid, "Check the URL, and move large scripts from the list into files.",
		"%s is larger than %s", t.display, humanize.IBytes(uint64(t.limit)))
}

// cannotStore explains an error of the disk, if there is one.
func (t *transfer) cannotStore(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot store %s: %w", t.display, err)
}
