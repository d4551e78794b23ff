package runner

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/poll"
)

// This file has the waits for outputUri.

const (
	// uploadWait is the most that all uploads together may delay a reboot or a final status.
	uploadWait = 30 * time.Second
	// lastEntryWait is how long a list at rest goes on trying to tell the fleet. A new role can take half of that to apply.
	lastEntryWait = time.Hour
	// rebootNewsWait is shorter, as it comes after the last look at whether the reboot would cut something off.
	rebootNewsWait = 3 * time.Second
)

// finishUploads comes before a reboot and before a final status, after which the VM may be deleted.
func (p *pass) finishUploads() {
	if p.logs.Busy() {
		p.progress.enter("", "uploading the logs")
	}
	p.awaitUploads(p.life.runner, uploadWait, func(ctx context.Context) {
		p.logs.Finish(ctx)
		p.publisher.Flush(ctx) // so that the status can warn of a state that does not arrive
	})
}

// awaitUploads gives finish at most limit, and no more than is left of uploadWait.
func (p *pass) awaitUploads(ctx context.Context, limit time.Duration, finish func(context.Context)) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, min(limit, uploadWait-p.uploadDelay))
	defer cancel()
	finish(ctx)
	p.uploadDelay += time.Since(began)
}

// publish is the last task before a rest. It gives way to any change of the queue.
func (w *worker) publish(ctx context.Context, q lifecycle.Queue) {
	waits, stopWaiting := poll.Context(ctx, tick, errYield, func() (bool, error) {
		now, err := w.state.Queue()
		return err != nil || !reflect.DeepEqual(now, q) || w.Machine.Replaced(), nil
	})
	defer stopWaiting()
	patience := lastEntryWait
	if q.Paused || q.Task(w.boot) != lifecycle.Rest { // `disable` and `clean` wait for such a worker
		patience = uploadWait
	}
	err := w.publisher.Finish(waits, patience)
	if err == nil || errors.Is(err, context.Canceled) || q.Latest() == nil {
		return
	}
	log, closeLog := w.OpenLog(q.Latest().Request)
	defer closeLog()
	log.WithError(err).Warn("the machine's state has not reached outputUri; the next boot, `enable` or `apply` tries again")
}
