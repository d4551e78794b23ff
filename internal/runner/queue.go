package runner

import (
	"time"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
)

// queue is what has been asked of the runner.
type queue struct {
	// Current is the request in force, which the checkpoint's run is about.
	Current *request.Request `json:"current,omitempty"`
	// Waiting is a newer request that waits for a step boundary, or for its certificate.
	Waiting *entry `json:"waiting,omitempty"`
	// Refused is the latest request, if it was refused. It disturbs neither of those above.
	Refused *entry `json:"refused,omitempty"`
	// Displaced is the guest agent's request once `afterboot apply` has taken over from it.
	// The agent repeats its `enable` at every boot, which must not take the machine back.
	Displaced *entry `json:"displaced,omitempty"`

	// Early is an order to fetch the settings.
	Early *order `json:"early,omitempty"`
	// Joined asks for another pass, since what may have failed the request is over:
	// `enable` has caught up with an early run, or a backup's state has been adopted.
	Joined bool `json:"joined,omitempty"`

	Paused bool     `json:"paused,omitempty"`
	Rerun  []string `json:"rerun,omitempty"`
}

// entry is a request that is not in force, and what was last said about it.
type entry struct {
	Request request.Request `json:"request"`
	Digest  string          `json:"digest,omitempty"`
	Report  report.Report   `json:"report"`
	// ArrivedAt is how much time the run in force had spent by then, if it was under way.
	// Unlike a time of day, that tells how long the request has waited with the power on.
	ArrivedAt *time.Duration `json:"arrivedAt,omitempty"`
}

// sharesStatus reports whether e has taken over an older request's status file, as when sequence numbers restart.
func (e *entry) sharesStatus(older request.Request) bool {
	return e != nil && e.Request.StatusFile() == older.StatusFile()
}

// latest returns the request that waits its turn, or else the one in force, or nil.
func (q *queue) latest() *request.Request {
	if q.Waiting != nil {
		return &q.Waiting.Request
	}
	return q.Current
}

// hasWork reports whether a runner would find anything to do.
func (q *queue) hasWork(run checkpoint.Run, boot string) bool {
	return !q.Paused && (q.Waiting != nil || q.hasOrder(boot) || q.currentHasWork(run, boot))
}

func (q *queue) currentHasWork(run checkpoint.Run, boot string) bool {
	return q.Current != nil && run.Request == q.Current.ID &&
		(run.Active || run.Untold || run.Lingers || q.asksAgain() || run.Boot != boot && (run.EveryBoot || run.Stalled))
}

// asksAgain reports whether the current request needs a pass from the top, whatever its answer.
func (q *queue) asksAgain() bool { return len(q.Rerun) > 0 || q.Joined }

// tellWaiting writes the status of the request that waits.
func (q *queue) tellWaiting() error {
	if q.Refused.sharesStatus(q.Waiting.Request) {
		return nil
	}
	return tell(q.Waiting.Request, q.Waiting.Report)
}

// refuseWaiting gives up on the request that waits.
func (q *queue) refuseWaiting(why *failure.Error) error {
	q.Waiting.Report.Fail(why)
	err := q.tellWaiting()
	if q.Refused == nil {
		q.Refused = q.Waiting
	}
	q.Waiting = nil
	return err
}

// overtake makes way for a later request. One that never had its turn gets a final status.
func (q *queue) overtake(later request.Request) error {
	overtaken := q.Waiting
	if q.Waiting, q.Refused = nil, nil; overtaken == nil || overtaken.sharesStatus(later) {
		return nil
	}
	overtaken.Report.Fail(superseded())
	if overtaken.Request.Agent != nil && later.Agent == nil {
		q.Displaced = overtaken
	}
	return tell(overtaken.Request, overtaken.Report)
}

func superseded() *failure.Error {
	return failure.New(failure.Superseded, "See the status of the newer settings.", "newer settings took over before these were finished")
}
