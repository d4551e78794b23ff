package runner

import (
	"time"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
)

// takeOver puts the waiting request in force unless it has been seen before, and hands its settings to current.
func (d desk) takeOver(q *queue, next opening, boot string, current *opening) error {
	req, digest := q.Waiting.Request, d.store.Key().Sum(next.opened.Content)
	if seen, err := d.recognize(q, new(req), digest); seen || err != nil {
		return err
	}
	r := report.New(req, report.Running)
	r.CustomScript = next.opened.Settings.IsCustomScript()
	*current = next
	// Azure's clock has been running while the request waited, also under an earlier runner.
	waited := time.Since(next.since)
	if earlier, err := d.store.Run(); err == nil && q.Waiting.ArrivedAt != nil {
		waited = max(waited, earlier.Spent-*q.Waiting.ArrivedAt)
	}
	return d.takeUp(q, checkpoint.Run{Request: req.ID, Digest: digest, Boot: boot, Active: true, Spent: waited, SavedAt: time.Now()}, r)
}

// recognize deals with a request that has been seen before, and reports whether this is one.
// Such a request repeats nothing: it renews the paths, and gets the status that is true of it.
func (d desk) recognize(q *queue, req *request.Request, digest string) (bool, error) {
	if q.Displaced != nil && q.Displaced.Digest == digest {
		if q.Waiting.sharesStatus(*req) {
			q.Waiting = nil // this very request, while it lacked its certificate
		}
		return true, tell(*req, q.Displaced.Report)
	}
	run, err := d.store.Run()
	if err != nil {
		return false, err
	}
	// `apply` joins a run of the same settings while it lasts. After that it is an update.
	if run.Digest != digest || req.Files != nil && run.Answered {
		return false, nil
	}
	if req.Agent != nil && q.Waiting != nil && q.Waiting.Request.Files != nil {
		q.Refused = nil // the agent only repeats itself, so the `apply` keeps its turn
	} else if err := q.overtake(*req); err != nil {
		return true, err
	}
	r, err := d.report()
	if err != nil {
		return true, err
	}
	if q.Current != nil && q.Current.Early != nil && req.Agent != nil {
		q.join(&r)
	}
	req.ID, q.Current = run.Request, req
	boot, err := d.machine.BootID()
	if err != nil {
		return true, err
	}
	up, err := runnerIsUp(d.machine)
	if err != nil {
		return true, err
	}
	if rebooted := run.Boot != boot; run.Stalled && rebooted || !run.Answered && !up {
		r.Idle("resuming") // whatever stopped the runner is over, or about to be tried again
	}
	return true, d.publish(q, r)
}

// takeUp puts the waiting request in force. The run is saved first: after
// a crash the request is then still waiting, and is recognized by its digest.
func (d desk) takeUp(q *queue, run checkpoint.Run, r report.Report) error {
	req := q.Waiting.Request
	if err := d.retire(q); err != nil {
		return err
	}
	if req.Files == nil {
		q.Displaced = nil
	}
	if err := d.store.SaveRun(run); err != nil {
		return err
	}
	replaced := q.Current
	q.Current, q.Waiting, q.Rerun, q.Joined = &req, nil, nil, false
	d.emptyReplacedSettings(q, replaced)
	return checkpoint.Save(d.store, reportRecord, r)
}

// retire gives the current request a final status, if it has none, as another takes over.
func (d desk) retire(q *queue) error {
	if q.Current == nil {
		return nil
	}
	run, err := d.store.Run()
	if err != nil {
		return err
	}
	r, err := d.report()
	if err != nil {
		return err
	}
	if !r.State.Final() && run.Request == q.Current.ID {
		r.Fail(superseded())
		if err := d.publish(q, r); err != nil {
			return err
		}
	}
	if q.Current.Files != nil || q.Waiting.Request.Files == nil || q.Displaced != nil || run.Request != q.Current.ID {
		return nil
	}
	q.Displaced = &entry{Request: *q.Current, Digest: run.Digest, Report: r}
	return checkpoint.Save(d.store, queueRecord, *q) // before the digest is overwritten
}
