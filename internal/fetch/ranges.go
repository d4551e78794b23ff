package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/afterboot/afterboot/internal/web"
)

const (
	// rangedSize is the size from which a file is fetched as ranges, if its source allows.
	rangedSize = 4 << 20
	minPiece   = 1 << 20
	maxPiece   = 8 << 20
	// After so many false starts, a source's ranges or its ETags are not believed.
	maxFalseStarts = 2

	// What has arrived is synced when there is this much of it, so that little is left for the end,
	// and recorded this often, which is about what a power cut loses.
	syncSize       = 16 << 20
	recordInterval = time.Second
)

// nextPiece is the request with which a ranged download goes on.
// If nothing is missing it asks for the last byte, since the version must still be the current one.
func (t *transfer) nextPiece(part *partial) request {
	piece := span{t.progress.Total - 1, t.progress.Total}
	if pieces := part.has().missing(t.progress.Total); len(pieces) > 0 {
		piece = pieces[0]
	}
	return pieceOf(t.etag, piece)
}

func pieceOf(etag string, piece span) request {
	return request{offset: piece.From, length: piece.To - piece.From, ifMatch: etag}
}

// inRanges completes a ranged download, given a stream that starts at the first missing byte, and the way to end
// that stream's context. Pieces are written where they belong as they arrive. Hashing follows, reading them back.
func (t *transfer) inRanges(ctx context.Context, cancel context.CancelCauseFunc, first *stream, part *partial) error {
	total, etag := t.progress.Total, t.etag
	abortOn := func(err error) {
		if err != nil {
			cancel(err)
		}
	}
	arrived := make(chan struct{})
	var work sync.WaitGroup
	work.Go(func() {
		defer close(arrived)
		abortOn(t.fetchPieces(ctx, cancel, first, part, etag, total))
	})
	var diskErr error
	work.Go(func() {
		diskErr = keepSynced(part, arrived)
		abortOn(diskErr)
	})
	abortOn(t.cannotStore(t.hashPieces(ctx, part)))
	work.Wait()
	t.advance(part.has().size())
	if ctx.Err() != nil && diskErr == nil {
		diskErr = part.record()
	}
	return cmp.Or(t.cannotStore(diskErr), context.Cause(ctx))
}

// fetchPieces returns the first error. After one that may pass, the pieces that are on their way are let finish.
func (t *transfer) fetchPieces(ctx context.Context, cancel context.CancelCauseFunc, first *stream, part *partial, etag string, total int64) error {
	pieces, untilFailure := errgroup.WithContext(ctx)
	for _, piece := range part.has().missing(total) {
		release, err := t.lanes.take(untilFailure, t)
		if err != nil {
			return cmp.Or(pieces.Wait(), err)
		}
		s := first
		first = nil
		pieces.Go(func() error {
			defer release()
			err := t.fetchPiece(ctx, s, part, pieceOf(etag, piece), total)
			if _, cut := errors.AsType[web.Broken](err); err != nil && !cut && !isObstacle(err) {
				cancel(err)
			}
			return err
		})
	}
	return pieces.Wait()
}

// fetchPiece stores one piece, from s unless that is nil.
func (t *transfer) fetchPiece(ctx context.Context, s *stream, part *partial, r request, total int64) (err error) {
	if s == nil {
		if s, err = t.open(ctx, r); err != nil {
			return err
		}
	}
	defer s.body.Close()
	if s.offset != r.offset || s.etag != r.ifMatch || s.total != total {
		return errCannotResume
	}
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for at, end := r.offset, r.offset+r.length; at < end; {
		n, readErr := io.ReadFull(s.body, buffer[:min(bufferSize, end-at)])
		if err := part.writeAt(buffer[:n], at); err != nil {
			return t.cannotStore(err)
		}
		at += int64(n)
		if errors.Is(readErr, io.EOF) || errors.Is(readErr, io.ErrUnexpectedEOF) {
			return web.Broken{Cause: errors.New("a range ended early")}
		} else if readErr != nil {
			return readErr
		}
	}
	return nil
}

// hashPieces hashes the file as far as it has no gap, until it is whole or ctx ends.
func (t *transfer) hashPieces(ctx context.Context, part *partial) error {
	buffer := make([]byte, bufferSize/2)
	for t.hashed < t.progress.Total && ctx.Err() == nil {
		held := part.awaitMore(ctx, t.hashed, t.progress.Done)
		t.advance(held.size())
		data := buffer[:min(int64(len(buffer)), held.prefix()-t.hashed)]
		if _, err := part.file.ReadAt(data, t.hashed); err != nil {
			return err
		}
		t.sum.Write(data)
		t.hashed += int64(len(data))
	}
	return nil
}

// keepSynced puts pieces on disk while they arrive, and the last of them once arrived is closed.
func keepSynced(part *partial, arrived <-chan struct{}) error {
	look := time.NewTicker(20 * time.Millisecond)
	defer look.Stop()
	synced := part.has().size()
	recorded, recordedAt := synced, time.Now()
	for {
		select {
		case <-arrived:
			return part.sync()
		case <-look.C:
		}
		var err error
		switch size := part.has().size(); {
		case size > recorded && time.Since(recordedAt) >= recordInterval:
			err, synced, recorded, recordedAt = part.record(), size, size, time.Now()
		case size-synced >= syncSize:
			err, synced = part.sync(), size
		}
		if err != nil {
			return err
		}
	}
}
