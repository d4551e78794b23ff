package node

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/report"
)

// worker does the Keeper's talking to the API server, in order, while the steps go on.
type worker struct {
	news    chan kube.Progress
	hurried atomic.Bool
	done    chan struct{}
}

// startWorker does nothing if there is one, or nothing for it to do.
func (k *Keeper) startWorker() {
	state := k.readState()
	hasWork := state.IsNode || state.timesImageHold
	if k.worker == nil && hasWork {
		k.worker = &worker{news: make(chan kube.Progress, 32), done: make(chan struct{})}
		go k.work(k.worker)
	}
}

func (k *Keeper) work(w *worker) {
	defer close(w.done)
	ticks := time.Tick(retryEvery)
	for !w.hurried.Load() {
		select {
		case <-ticks:
			k.catchUp()
		case progress, open := <-w.news:
			if !open {
				return
			}
			k.tell(progress)
		}
	}
}

// catchUp does what is due, or could not be done before.
func (k *Keeper) catchUp() {
	defer k.lockCalls()()
	if k.readState().Lifting {
		return
	}
	k.endImageHold()
	k.takeCordonBack()
	k.keepHeld()
	k.openGate()
	if k.intruders != nil {
		_, _ = k.evictIntruders() // without its record, the next pass only looks again
	}
}

func (k *Keeper) tell(progress kube.Progress) {
	defer k.lockCalls()()
	progress.Held = k.own.exists()
	if progress.Held && k.own.isPending {
		return
	}
	_ = k.try(*k.Wanted, func(ctx context.Context, n Node) error { return n.Tell(ctx, progress) }) // news is only a courtesy
}

// Tell shows progress on the Node, if the settings have a kubernetes key. It never blocks.
func (k *Keeper) Tell(reason, message string, failed bool) {
	if k.worker == nil || k.Wanted == nil {
		return
	}
	if list := k.Place.Name; list != listname.Default {
		message = about(report.Lists([]listname.Name{list}), list.InCommands(message))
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
