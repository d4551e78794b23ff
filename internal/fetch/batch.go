package fetch

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/afterboot/afterboot/settings"
)

// DigestAll is Digest for several files at once.
func (f *Fetcher) DigestAll(ctx context.Context, files []settings.File, recheck bool, report func(Progress)) ([]string, error) {
	digests := make([]string, len(files))
	return digests, asIfInTurn(ctx, len(files), report, func(ctx context.Context, i int, report func(Progress)) (err error) {
		digests[i], err = f.Digest(ctx, files[i], recheck, report)
		return err
	})
}

// EnsureAll is Ensure for several files at once.
func (f *Fetcher) EnsureAll(ctx context.Context, files []settings.File, digests []string, report func(Progress)) error {
	return asIfInTurn(ctx, len(files), report, func(ctx context.Context, i int, report func(Progress)) error {
		return f.Ensure(ctx, files[i], digests[i], report)
	})
}

// asIfInTurn does n tasks at once, but shows what doing them in turn would: the progress
// of the first that is not done, and the error of the first that fails.
func asIfInTurn(ctx context.Context, n int, report func(Progress), task func(context.Context, int, func(Progress)) error) error {
	news := make([]chan Progress, n) // for each task, the latest that is not yet shown
	for i := range news {
		news[i] = make(chan Progress, 1)
	}
	errs := make([]error, n)
	stop := startTasks(ctx, n, func(ctx context.Context, i int) {
		defer close(news[i])
		errs[i] = task(ctx, i, func(latest Progress) {
			select {
			case <-news[i]:
			default:
			}
			news[i] <- latest
		})
	})
	defer stop()
	for i := range n {
		for progress := range news[i] {
			if report != nil {
				report(progress)
			}
		}
		if errs[i] != nil {
			return errs[i]
		}
	}
	return nil
}

// startTasks starts n tasks in order, maxFiles at a time. Stop ends their context, and waits for them all.
func startTasks(ctx context.Context, n int, task func(context.Context, int)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var started atomic.Int64
	var workers sync.WaitGroup
	for range min(n, maxFiles) {
		workers.Go(func() {
			for i := started.Add(1); i <= int64(n); i = started.Add(1) {
				task(ctx, int(i)-1)
			}
		})
	}
	return func() {
		cancel()
		workers.Wait()
	}
}
