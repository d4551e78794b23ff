package runner

import (
	"context"
	"time"

	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/report"
)

// giveNotice tells the Node of settings that no pass can be made for. It gives way to any other task.
func (w *worker) giveNotice(ctx context.Context, q lifecycle.Queue) error {
	notice := *q.Notice
	node, err := w.OpenNodeFor(w.state.Store, notice)
	if err != nil {
		return err
	}
	defer node.Stop()
	waits, stopWaiting := poll.Context(ctx, tick, errYield, func() (bool, error) {
		q, err := w.state.Queue()
		if err != nil || w.task(q) != lifecycle.Notify || !q.Awaits(notice) || w.Machine.Replaced() {
			return true, nil
		}
		return w.admission.isReady(ctx) // which also goes on trying a certificate that is late
	})
	defer stopWaiting()

	// The status has the settings' own fault to tell, and what the cluster refuses is in the hold.
	if notice.Holds {
		_ = node.HoldEarly(waits)
	}
	if notice.Failure != nil {
		_ = showHealth(waits, node, report.HealthOf(q))
	}
	if waits.Err() != nil {
		return nil
	}
	_, err = w.state.Record(lifecycle.NoticeGiven{Notice: notice, Hold: node.Hold()})
	return err
}

// leaveNotice gives the Node a moment to hear why the runner has to stop. The notice stays for the next runner.
func (w *worker) leaveNotice(ctx context.Context, q lifecycle.Queue) {
	const moment = 10 * time.Second
	if q.Notice == nil || q.Notice.Failure == nil {
		return
	}
	node, err := w.OpenNodeFor(w.state.Store, *q.Notice)
	if err != nil {
		return
	}
	defer node.Stop()
	ctx, cancel := context.WithTimeout(ctx, moment)
	defer cancel()
	_ = showHealth(ctx, node, report.HealthOf(q))
}
