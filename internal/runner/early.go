package runner

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/retry"
)

// earlyWait is how long an early start tries to reach the platform. By then the guest agent has had its turn.
const earlyWait = 10 * time.Minute

// order asks the runner to fetch the settings itself. It lapses with its boot, or when any request arrives.
type order struct {
	Extension string   `json:"extension"`
	Boot      string   `json:"boot"`
	Env       host.Env `json:"env,omitempty"`
}

// Early has the runner fetch this extension's settings without waiting for the guest agent, and returns at once.
// With holdKubelet, a machine that has had no settings yet keeps its kubelet from starting until they decide.
func Early(m Machine, extension string, holdKubelet bool, env host.Env) error {
	d, err := createDesk(m)
	if err != nil {
		return err
	}
	boot, err := m.BootID()
	if err != nil {
		return err
	}
	var unheld error // no reason not to start
	err = d.update(func(q *queue) error {
		if holdKubelet {
			if err := holdKubeletOnce(m, q.Current == nil); err != nil {
				unheld = fmt.Errorf("cannot hold the kubelet: %w", err)
			}
		}
		if q.Current != nil && q.Current.Files != nil {
			return nil // a person has taken over
		}
		q.Early = &order{extension, boot, env.Essential()}
		if q.Current != nil {
			return nil // the binary that is installed may be newer than the image's
		}
		return m.Install()
	})
	if err != nil {
		return err
	}
	// Not wake, which would wait: this early in a boot the start is queued behind the network.
	if needed, err := d.needsRunner(); !needed || err != nil {
		return errors.Join(unheld, err)
	}
	return errors.Join(unheld, m.StartRunner())
}

// holdKubeletOnce acts only the first time that it is called on a VM, and the hold then lasts by itself. Its
// note lies beside the state, since after a removal or `afterboot clean` nothing would lift another hold.
func holdKubeletOnce(m Machine, unconfigured bool) error {
	note := m.StateDir() + ".first-boot"
	vm, err := m.VMID()
	if noted, _ := os.ReadFile(note); err != nil || string(noted) == vm {
		return err
	}
	if unconfigured {
		if _, err := m.HoldKubelet(); err != nil {
			return err
		}
	}
	return durable.WriteFile(note, []byte(vm), 0o600)
}

// agentLag is how long the guest agent may be a goal state behind an early start.
const agentLag = time.Minute

// lagsBehind reports whether the waiting request has a lower number than an early run that
// the agent has not joined. It is then likely to be stale, and about to be overtaken.
func (q *queue) lagsBehind() bool {
	waiting := q.Waiting.Request.Agent
	return waiting != nil && q.Current != nil && q.Current.Early != nil && waiting.Sequence < q.Current.Early.Sequence
}

func (q *queue) hasOrder(boot string) bool { return q.Early != nil && q.Early.Boot == boot }

// startEarly carries out an order. Whatever goes wrong is only logged, as `enable` will do the whole job.
func (r *runner) startEarly(ctx context.Context, s situation) error {
	o := *s.queue.Early
	req := request.Request{Received: time.Now(), Early: &request.Early{Extension: o.Extension}, Env: o.Env}
	log, closeLog := r.openLog(req)
	defer closeLog()
	var latest string
	opened, err := r.fetchEarly(ctx, req, func(q queue) bool { return q.Early != nil }, func(why error) {
		if why.Error() != latest {
			latest = why.Error()
			log.WithError(why).Info("early start is waiting for the platform")
		}
	})
	if ctx.Err() != nil || errors.Is(err, errYield) {
		return nil
	}
	if err == nil {
		err = checkNew(r.machine, opened)
	}
	if err == nil {
		req.Early.Sequence, req.Env = opened.Sequence, req.Env.With("ConfigSequenceNumber", strconv.Itoa(opened.Sequence))
	}
	return r.update(func(q *queue) error {
		if q.Early == nil {
			return nil
		}
		q.Early = nil
		// An answer may be stale, and a number that restarted is for `enable` to judge.
		if sequence, had := q.Current.Sequence(); err == nil && had && opened.Sequence <= sequence {
			err = fmt.Errorf("sequence number %d is not above this machine's %d", opened.Sequence, sequence)
		}
		if err != nil {
			log.WithError(err).Info("early start leaves the settings to the guest agent")
			return nil
		}
		log.WithField("sequence", opened.Sequence).Info("early start has the settings")
		q.arrive(&req, s.run)
		q.Waiting = &entry{Request: req}
		return r.takeOver(q, opening{received: req.Received, since: time.Now(), opened: opened}, s.boot, &r.current)
	})
}

// refetch opens the settings of an early run again after a reboot, when `enable` has not joined it yet.
func (r *runner) refetch(ctx context.Context, req request.Request, digest string) (*request.Opened, error) {
	unjoined := func(q queue) bool { return q.Current.Early != nil }
	opened, err := r.fetchEarly(ctx, req, unjoined, func(error) {})
	if err == nil && r.store.Key().Sum(opened.Content) != digest {
		err = errors.New("the platform now has other settings")
	}
	if err != nil {
		return nil, failure.New(failure.SettingsUnreadable, "The run goes on when the guest agent brings these settings, or valid newer ones.",
			"early start cannot fetch its settings again: %v", err)
	}
	return opened, nil
}

// fetchEarly asks the platform until it answers, earlyWait passes, or the queue wants something else; that last is errYield.
func (r *runner) fetchEarly(ctx context.Context, req request.Request, wanted func(queue) bool, waiting func(error)) (*request.Opened, error) {
	ctx, release := untilCalled(ctx, tick/4, func() (bool, error) {
		q, err := r.queue()
		return err != nil || q.Waiting != nil || q.Paused || !wanted(q), nil
	})
	defer release()
	fetch := req.Fetcher()
	for start := time.Now(); ; {
		opened, err := fetch(ctx)
		unavailable, mayPass := errors.AsType[*retry.Obstacle](err)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if !mayPass || time.Since(start) >= earlyWait {
			return opened, err
		}
		waiting(err)
		// A platform that answers is asked ever less often. Asking for one that cannot be reached costs it nothing.
		pause := 50 * time.Millisecond
		if !unavailable.Unconnected {
			pause = min(max(time.Since(start)/10, pause), 5*time.Second)
		}
		if err := retry.Sleep(ctx, unavailable.Wait+pause/2+rand.N(pause)); err != nil {
			return nil, err
		}
	}
}

// join notes that `enable` has caught up with an early run that has not succeeded. The agent's
// environment may open a way that was shut, so the pass starts over and retries a step that it halted at before that could run.
func (q *queue) join(r *report.Report) {
	if q.Joined = r.State != report.Succeeded; r.State == report.Failed {
		r.Idle("resuming")
	}
}
