package node

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/afterboot/afterboot/internal/node/kube"
)

// worker does the Keeper's talking to the API server, in order, while the steps go on.
type worker struct {
	news    chan kube.Progress
	hurried atomic.Bool
	done    chan struct{}
}

// startWorker returns nil if there is no Node to talk to.
func startWorker(k *Keeper) *worker {
	if k.node == nil {
		return nil
	}
	w := &worker{news: make(chan kube.Progress, 32), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		ticker := time.NewTicker(retryEvery)
		defer ticker.Stop()
		for looked := time.Now(); ; {
			select {
			case <-ticker.C:
				if k.mine >= 0 && !k.Hold().Lifting && (k.unplaced() || time.Since(looked) >= renewEvery) && !w.hurried.Load() {
					k.place()
					looked = time.Now()
				}
			case progress, open := <-w.news:
				if !open {
					return
				}
				if progress.Held = k.mine >= 0; !k.unplaced() && !w.hurried.Load() {
					_ = try(func(ctx context.Context) error { return k.node.Tell(ctx, progress) }) // news is only a courtesy
				}
			}
		}
	}()
	return w
}

func (k *Keeper) unplaced() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.mine >= 0 && !k.placed
}

// Tell shows progress on the Node, if there is one. It never blocks.
func (k *Keeper) Tell(reason, message string, failed bool) {
	if k.worker == nil {
		return
	}
	select {
	case k.worker.news <- kube.Progress{Reason: reason, Message: message, Failed: failed}:
	default:
	}
}

// Stop ends the work in the background, and leaves the hold as it is.
func (k *Keeper) Stop() { k.stop(2 * time.Second) }

// stop gives waiting news so long to be told.
func (k *Keeper) stop(patience time.Duration) {
	w := k.worker
	if w == nil {
		return
	}
	k.worker = nil
	close(w.news)
	defer time.AfterFunc(patience, func() { w.hurried.Store(true) }).Stop()
	<-w.done
}
