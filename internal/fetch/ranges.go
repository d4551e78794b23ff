package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/web"
)

const (
	// rangedSize is the size from which a file is fetched as ranges, if its source allows.
	rangedSize = 4 << 20
	minPiece   = 1 << 20
	maxPiece   = 8 << 20
	// After so many false starts, a source's ranges or its ETags are not believed.
	maxFalseStarts = 2
)

func pieceOf(etag string, piece span) request {
	return request{offset: piece.From, length: piece.To - piece.From, ifMatch: etag}
}

// inRanges completes a ranged download, given a stream that starts at the first missing byte, and the way to end
// that stream's context. Pieces are written where they belong as they arrive. Hashing follows, reading them back.
func (t *transfer) inRanges(ctx context.Context, cancel context.CancelCauseFunc, first *stream) error {
	abortOn := func(err error) {
		if err != nil {
			cancel(err)
		}
	}
	arrived := make(chan struct{})
	var work sync.WaitGroup
	work.Go(func() {
		defer close(arrived)
		abortOn(t.fetchPieces(ctx, cancel, first))
	})
	var diskErr error
	work.Go(func() {
		diskErr = t.part.keepSynced(arrived)
		abortOn(diskErr)
	})
	abortOn(t.cannotStore(t.hashPieces(ctx)))
	work.Wait()
	t.advance(t.part.has().size())
	if ctx.Err() != nil && diskErr == nil {
		diskErr = t.part.record()
	}
	return cmp.Or(t.cannotStore(diskErr), context.Cause(ctx))
}

// fetchPieces returns the first error. After one that may pass, the pieces that are on their way are let finish.
func (t *transfer) fetchPieces(ctx context.Context, cancel context.CancelCauseFunc, first *stream) error {
	pieces, untilFailure := errgroup.WithContext(ctx)
	for _, piece := range t.part.has().missing(t.progress.Total) {
		release, err := t.fetcher.lanes.take(untilFailure, t)
		if err != nil {
			return cmp.Or(pieces.Wait(), err)
		}
		s := first
		first = nil
		pieces.Go(func() error {
			defer release()
			err := t.fetchPiece(ctx, s, pieceOf(t.etag, piece))
			if _, cut := errors.AsType[web.Broken](err); err != nil && !cut && !retry.MayPass(err) {
				cancel(err)
			}
			return err
		})
	}
	return pieces.Wait()
}

// fetchPiece stores one piece, from s unless that is nil.
func (t *transfer) fetchPiece(ctx context.Context, s *stream, r request) (err error) {
	if s == nil {
		if s, err = t.openInTurn(ctx, r); err != nil {
			return err
		}
	}
	defer s.body.Close()
	if !s.continues(r, t.progress.Total) {
		return errCannotResume
	}
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for at, end := r.offset, r.offset+r.length; at < end; {
		n, readErr := io.ReadFull(s.body, buffer[:min(bufferSize, end-at)])
		if err := t.part.writeAt(buffer[:n], at); err != nil {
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
func (t *transfer) hashPieces(ctx context.Context) error {
	buffer := make([]byte, bufferSize/2)
	for t.hashed < t.progress.Total && ctx.Err() == nil {
		held := t.part.awaitMore(ctx, t.hashed, t.progress.Done)
		t.advance(held.size())
		data := buffer[:min(int64(len(buffer)), held.prefix()-t.hashed)]
		if _, err := t.part.file.ReadAt(data, t.hashed); err != nil {
			return err
		}
		t.sum.Write(data)
		t.hashed += int64(len(data))
	}
	return nil
}

// maxLanes is how many ranges are on their way at once over all files, besides one for each.
const maxLanes = 16

// lanes shares out the right to have a range on its way. A free lane goes to the transfer that a step needs
// soonest, and one that has none never waits, so a later step's file cannot hold up an earlier step's.
type lanes struct {
	mu      sync.Mutex
	shared  int // the lanes in use, less each transfer's first
	waiting []*transfer
	changed signal
}

// take waits for a lane. A transfer calls it from one goroutine at a time.
func (l *lanes) take(ctx context.Context, t *transfer) (release func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.changed.send()
	l.waiting = append(l.waiting, t)
	sooner := func(other *transfer) bool { return other.rank < t.rank }
	for ctx.Err() == nil && t.lanes > 0 && (l.shared >= maxLanes || slices.ContainsFunc(l.waiting, sooner)) {
		l.changed.await(ctx, &l.mu, nil)
	}
	l.waiting = slices.DeleteFunc(l.waiting, func(other *transfer) bool { return other == t })
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	l.shared += min(t.lanes, 1)
	t.lanes++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		t.lanes--
		l.shared -= min(t.lanes, 1)
		l.changed.send()
	}, nil
}
