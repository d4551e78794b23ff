package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
)

// Submit records a request, writes its first status and makes sure that the runner is up.
// It returns the request's ID without waiting for any step. If it fails, the status says why.
func Submit(ctx context.Context, m Machine, req request.Request) (id int, err error) {
	req.Received = time.Now()
	opened, refusal := openNew(m, req)
	var copies []request.Copy
	if refusal == nil && req.Carrier != nil {
		copies, refusal = req.Files.Copies(opened, m.Lasts)
	}
	if refusal != nil && req.Agent == nil {
		return 0, refusal // a typing error at a terminal says nothing about the machine
	}
	// Only Custom Script inherits all of the agent's environment, and settings that cannot be opened yet may be its.
	if req.Agent != nil && opened != nil && opened.Settings.IsCustomScript() || failure.Has(refusal, failure.CertificateMissing) {
		req.Env = req.Env.Inheritable()
	} else {
		req.Env = req.Env.Essential()
	}
	if err = submit(ctx, m, &req, opened, copies, refusal); err == nil {
		return req.ID, nil
	}
	if untold := tell(req, report.OfError(err)); untold != nil {
		return 0, errors.Join(err, fmt.Errorf("%w: %w", ErrUnreported, untold))
	}
	return 0, err
}

// ErrUnreported means that not even the status could be written.
var ErrUnreported = errors.New("cannot write the status")

func submit(ctx context.Context, m Machine, req *request.Request, opened *request.Opened, copies []request.Copy, refusal error) error {
	d, err := createDesk(m)
	if err != nil {
		return err
	}
	refused := refusal != nil && !failure.Has(refusal, failure.CertificateMissing)
	req.Sealed = d.store.Key().Sum(req.Envelope())
	err = d.update(func(q *queue) error {
		if err := m.Install(); err != nil {
			return err
		}
		run, err := d.store.Run()
		if err != nil {
			return err
		}
		if err := d.keep(copies); err != nil {
			return err
		}
		q.arrive(req, run)
		if refused {
			q.Refused = &entry{Request: *req, Report: report.New(*req, report.Failed)}
			q.Refused.Report.Fail(failure.From(refusal))
			return nil
		}
		return d.accept(q, req, run, opened, refusal)
	})
	if err == nil {
		err = d.wake(ctx)
	}
	if err == nil && req.Files != nil {
		_ = d.dropUnusedCopies() // what stays is only clutter, and the next `apply` tries again
	}
	if refused {
		return refusal
	}
	return err
}

// arrive notes what follows from any request, even one that is refused.
func (q *queue) arrive(req *request.Request, run checkpoint.Run) {
	q.Paused, q.Early, req.ID = false, nil, run.Request+1
	if earlier := q.latest(); earlier != nil && req.Files != nil && req.Carrier == nil && (run.Active || q.Waiting != nil) {
		req.Carrier = earlier.Carrier // a person who joins in must not bring its reboot forward
	}
	for _, e := range []*entry{q.Waiting, q.Refused} {
		if e != nil {
			req.ID = max(req.ID, e.Request.ID+1)
		}
	}
	if req.Agent != nil && q.Current != nil && q.Current.Agent != nil {
		q.Current.Agent.MoveBeside(*req.Agent) // after an upgrade its status file is a copy in the new folder
	}
}

// accept queues a request unless it has been seen before. Without its certificate opened is nil, and keyless says so.
func (d desk) accept(q *queue, req *request.Request, run checkpoint.Run, opened *request.Opened, keyless error) error {
	e := entry{Report: report.New(*req, report.Running)}
	switch {
	case opened != nil:
		e.Digest, e.Report.CustomScript = d.store.Key().Sum(opened.Content), opened.Settings.IsCustomScript()
		if run.Active {
			e.Report.Activity = "waiting for the step that earlier settings are running"
		}
	case q.Current != nil && q.Current.Sealed == req.Sealed:
		e.Digest = run.Digest // a rotation has taken the key, but these are the very settings that it opened
	case q.Displaced != nil && q.Displaced.Request.Sealed == req.Sealed:
		e.Digest = q.Displaced.Digest
	default:
		e.Report.Activity, e.Report.Obstacle = "waiting for the certificate", failure.From(keyless)
	}
	if e.Digest != "" {
		if seen, err := d.recognize(q, req, e.Digest); seen || err != nil {
			return err
		}
	}
	if err := q.overtake(*req); err != nil {
		return err
	}
	e.Request = *req
	if run.Active {
		e.ArrivedAt = new(spentByNow(run))
	}
	q.Waiting = &e
	return q.tellWaiting()
}

// wake starts the runner if there is work and none is up. It asks more than once,
// because systemd ignores the request while the previous runner is still exiting.
func (d desk) wake(ctx context.Context) error {
	const tries, patience = 4, 500 * time.Millisecond
	for try := 0; ; try++ {
		if needed, err := d.needsRunner(); !needed || err != nil || try == tries {
			return err // after all tries the start is still queued, behind the network
		}
		if err := d.machine.StartRunner(); err != nil {
			return fmt.Errorf("cannot start the runner: %w", err)
		}
		_ = poll(ctx, 2*time.Millisecond, patience, func() (bool, error) {
			needed, err := d.needsRunner()
			return !needed, err
		})
	}
}

func (d desk) needsRunner() (needed bool, err error) {
	err = locked(d.machine, func() error {
		if up, err := runnerIsUp(d.machine); up || err != nil {
			return err
		}
		s, err := d.situation()
		needed = s.queue.hasWork(s.run, s.boot)
		return err
	})
	return needed, err
}
