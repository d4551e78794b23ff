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
	"github.com/afterboot/afterboot/internal/signature"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

const (
	reportInterval = 100 * time.Millisecond
	bufferSize     = 64 << 10
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// copyPooled is io.Copy without a new buffer for each of what may be thousands of files.
func copyPooled(to io.Writer, from io.Reader) error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(to, struct{ io.Reader }{from}, buffer[:])
	return err
}

// transfer is one download, across all its attempts.
type transfer struct {
	fetcher     *Fetcher
	file        settings.File
	display     string
	open        source
	report      func(Progress)
	unless      string // an ETag that makes the download needless
	limit       int64
	expected    string   // the digest that Ensure is after
	isOfImage   bool     // it is a layer of an image, and limit is its size
	isSignature bool     // it is that of a list
	rank        int      // lower is needed sooner
	flight      *flight  // nil unless it began ahead of its step
	part        *partial // nil unless it goes into the cache
	headSize    int      // how much of the file is kept in memory

	progress    Progress
	reported    time.Time
	asked       stamp     // of the last request that built on no earlier answer
	sum         hash.Hash // of the first bytes that have arrived
	hashed      int64     // how many, which is all of them unless the download is ranged
	etag        string    // of the version that they are from
	gunzipping  bool      // that version is being decompressed, so its offsets are not the server's
	head        []byte
	falseStarts int
	lanes       int // how many it holds, under their lock
}

func (f *Fetcher) newTransfer(file settings.File, report func(Progress)) (*transfer, error) {
	open, err := f.sourceOf(file)
	return f.transferFrom(open, file, report), err
}

func (f *Fetcher) transferFrom(open source, file settings.File, report func(Progress)) *transfer {
	return &transfer{
		fetcher: f, file: file, display: trust.Display(file.URI), open: open, report: report,
		limit: math.MaxInt64, headSize: headSize, progress: Progress{Name: file.Name, Total: -1}, sum: sha256.New(),
	}
}

// gunzips reports whether a Content-Encoding of gzip is undone, as Custom Script does.
func (t *transfer) gunzips() bool { return t.fetcher.config.Settings.IsLinuxCustomScript() }

// run returns when the whole file has arrived, checked against its pin.
func (t *transfer) run(ctx context.Context) (version, error) {
	var furthest int64
	if ctx.Err() == nil { // or this would wipe the obstacle of the prefetch that used up the time
		t.tell()
	}
	err := retry.Loop{Once: t.fetcher.config.ReadOnly, Blocked: t.blocked, Pause: t.fetcher.pause}.Run(ctx, func() error {
		err := t.attempt(ctx)
		for errors.Is(err, errCannotResume) {
			t.etag = ""
			t.falseStarts++
			err = t.attempt(ctx)
		}
		if cut, ok := errors.AsType[web.Broken](err); ok {
			err = &retry.Obstacle{Failure: failure.New(failure.DownloadFailed, web.NetworkAdvice,
				"the download of %s broke off after %d bytes: %s", t.display, t.progress.Done, web.WithoutSecrets(cut))}
		}
		// Getting the same first bytes again and again is not progress.
		if blocked, ok := errors.AsType[*retry.Obstacle](err); ok && t.progress.Done > furthest {
			furthest = t.progress.Done
			blocked.Progressed = true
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

func (t *transfer) nextRequest() request {
	switch total := t.progress.Total; {
	case !isStrong(t.etag), t.gunzipping:
	case t.part.isRanged():
		lastByte := span{total - 1, total} // if nothing is missing, the version must still be the current one
		return pieceOf(t.etag, append(t.part.has().missing(total), lastByte)[0])
	case t.progress.Done > 0:
		return request{offset: t.progress.Done, ifMatch: t.etag}
	}
	t.asked = t.fetcher.stampNow()
	return request{unless: t.unless}
}

func (t *transfer) attempt(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r := t.nextRequest()
	s, err := t.openInTurn(ctx, r)
	if err != nil {
		return err
	}
	defer s.body.Close()
	t.gunzipping = t.gunzips() && strings.EqualFold(s.header.Get("Content-Encoding"), "gzip")
	if t.gunzipping {
		if r.ifMatch != "" {
			return errCannotResume // the bytes at hand are from a download that kept the encoding
		}
		s = t.gunzipped(s)
	}
	if !s.continues(r, t.progress.Total) {
		if err := t.startOver(s); err != nil {
			return err
		}
	}
	t.progress.Total = s.total
	if t.part.isRanged() {
		return t.inRanges(ctx, cancel, s)
	}
	if err := copyPooled(t, s.body); err != nil {
		return err
	}
	if s.total >= 0 && t.progress.Done != s.total {
		return web.Broken{Cause: fmt.Errorf("the server announced %d bytes", s.total)}
	}
	t.progress.Total = t.progress.Done
	return nil
}

// startOver makes ready for a stream of the whole file.
func (t *transfer) startOver(s *stream) error {
	if s.isPart {
		return errCannotResume
	}
	if s.total > t.limit {
		return t.tooLarge()
	}
	t.progress.Done, t.hashed, t.etag = 0, 0, s.etag
	t.head = nil
	t.sum.Reset()
	if t.part == nil {
		return nil
	}
	if t.flight != nil {
		size := s.total
		if size < 0 {
			size, t.limit = assumedSize, assumedSize
		}
		if err := t.part.reserve(size); err != nil {
			return t.cannotStore(err)
		}
	}
	err := t.part.restart()
	if err == nil && s.ranges && isStrong(s.etag) && t.falseStarts < maxFalseStarts {
		err = t.part.split(s.etag, s.total)
	}
	return t.cannotStore(err)
}

// Write takes the next bytes of a file that comes in one stream.
func (t *transfer) Write(data []byte) (int, error) {
	if int64(len(data)) > t.limit-t.progress.Done {
		return 0, t.tooLarge()
	}
	if t.part != nil {
		if _, err := t.part.file.Write(data); err != nil {
			return 0, t.cannotStore(err)
		}
	}
	t.head = append(t.head, data[:min(len(data), t.headSize-len(t.head))]...)
	t.hashed += int64(len(data))
	t.advance(t.hashed)
	return t.sum.Write(data)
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
	got := version{Digest: hex.EncodeToString(t.sum.Sum(nil)), ETag: t.etag, ForCustomScript: t.gunzips()}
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
		return version{}, failure.New(failure.HashMismatch, "Deploy again to run the step with the new content.",
			"%s changed after it was checked: its SHA-256 was %s and is now %s", t.display, t.expected, got.Digest)
	}
	return got, nil
}

func (t *transfer) corrupt(sent string) error {
	advice := "Push the artifact again, and deploy again."
	if t.isOfImage {
		advice = "Push the image again, and deploy again."
	}
	return failure.New(failure.ImageInvalid, advice,
		"%s in %s is corrupt: the registry sent %s", t.file.Name, t.display, sent)
}

func (t *transfer) tooLarge() error {
	if t.isSignature {
		return signature.TooLarge()
	}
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
