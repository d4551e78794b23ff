package fetch

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/afterboot/afterboot/settings"
)

const (
	// maxFiles is how many files are fetched at once: ahead of their steps, and again for the step at hand.
	maxFiles = 32
	// A download that no step waits for gives up at so many obstacles. Its step will try again.
	maxObstaclesAhead = 5
	// joinPatience is how long a download may have been silent for a step to rely on it.
	joinPatience = time.Second
)

// Want is a file that a step is going to ask for, with Digest's recheck.
type Want struct {
	File    settings.File
	Recheck bool
}

// flight is a download ahead of its step. All that it yields is in the cache.
type flight struct {
	Want
	rank   int
	joined atomic.Bool // a step has asked for the file

	mu        sync.Mutex
	cancel    context.CancelFunc // nil until it starts
	progress  Progress
	heard     time.Time // of the latest progress
	obstacles int
	changed   signal
	ended     bool
}

// flightKey is the same for files whose downloads would serve each other.
func flightKey(file settings.File) string { return cmp.Or(file.SHA256, indexName(file.URI)) }

// Prefetch starts fetching files into the cache, the earlier ones first, and returns a function that ends
// that and waits. Digest and Ensure join these downloads, and start afresh if one has failed or is stuck.
//
// From now on a URL that has answered under the same update, even to an earlier Fetcher, is not rechecked.
// A name that extends an update's begins a part of it: earlier answers do not count for the part, but its own count for the whole.
func (f *Fetcher) Prefetch(ctx context.Context, update string, wants []Want) (stop func()) {
	f.stamping.Lock()
	defer f.stamping.Unlock()
	f.stamp.update = update
	var queue []*flight
	for i, want := range wants {
		if _, ok := want.File.Artifact(); ok {
			continue // which files it stands for is known only once its step has expanded it
		}
		fl := &flight{Want: want, rank: i + 1}
		if _, known := f.flights.LoadOrStore(flightKey(want.File), fl); !known {
			queue = append(queue, fl)
		}
	}
	return startTasks(ctx, len(queue), func(ctx context.Context, i int) { f.fly(ctx, queue[i]) })
}

func (f *Fetcher) fly(ctx context.Context, fl *flight) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	fl.change(func() { fl.cancel = cancel })
	defer fl.change(func() { fl.ended = true })
	if fl.joined.Load() { // its step has gone ahead
		return
	}
	t, err := f.newTransfer(fl.File, fl.hear)
	if err != nil || ctx.Err() != nil {
		return
	}
	t.flight = fl
	t.rank = fl.rank
	// Errors are dropped: the step meets them again, if they still stand by then.
	if pin := fl.File.SHA256; pin == "" {
		_, _ = f.resolve(ctx, t, fl.Recheck)
	} else if !f.cache.has(pin) {
		_, _ = f.download(ctx, t)
	}
}

func (fl *flight) change(edit func()) {
	fl.mu.Lock()
	defer fl.mu.Unlock()
	edit()
	fl.changed.send()
}

func (fl *flight) hear(p Progress) {
	fl.change(func() {
		if p.Obstacle != nil && !fl.joined.Load() {
			fl.obstacles++
			if fl.obstacles >= maxObstaclesAhead {
				fl.cancel()
			}
		}
		fl.progress, fl.heard = p, time.Now()
	})
}

// join returns when no download of the file is under way ahead of its step, and reports its progress until then.
// One that is pausing or silent is ended instead, as an earlier step may have opened a way that it has not tried.
func (f *Fetcher) join(ctx context.Context, file settings.File, report func(Progress)) {
	found, _ := f.flights.Load(flightKey(file))
	fl, ok := found.(*flight)
	if !ok {
		return
	}
	fl.mu.Lock()
	defer fl.mu.Unlock()
	arriving := !fl.joined.Swap(true)
	if fl.cancel == nil {
		return
	}
	stuck := fl.progress.Obstacle != nil || (!fl.heard.IsZero() && time.Since(fl.heard) > joinPatience)
	dropped := arriving && stuck
	if dropped {
		fl.cancel()
	}
	mayFareBetter := file.URI != fl.File.URI || (file.Anonymous && !fl.File.Anonymous)
	for !fl.ended && ctx.Err() == nil {
		if fl.progress.Obstacle != nil && mayFareBetter {
			fl.cancel()
		} else if p := fl.progress; report != nil && !fl.heard.IsZero() && !dropped {
			p.Name = file.Name
			report(p)
		}
		fl.changed.await(ctx, &fl.mu, nil)
	}
}
