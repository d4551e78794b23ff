package runner

import (
	"time"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
)

// startDeadline calls expire when the request has had its time, which may be at once.
func (p *pass) startDeadline(expire func()) {
	run := p.ledger.read()
	left := time.Duration(p.settings.Deadline)
	if !run.Reported { // from then on Azure waits no more, and each pass has a deadline of its own as far as that step
		left -= run.Spent
	}
	if left <= 0 {
		expire()
	} else {
		p.deadline = time.AfterFunc(left, expire)
	}
}

func (p *pass) stopDeadline() {
	if p.deadline != nil {
		p.deadline.Stop()
	}
}

// reportSuccess follows the step that reportSuccessAfter names: Azure gets its answer, and waits for nothing more.
func (p *pass) reportSuccess() error {
	run := p.ledger.read()
	if run.Answered && !run.Reported {
		return nil // the request failed before it got here, which a new boot does not mend
	}
	p.stopDeadline()
	if !run.Reported {
		if err := p.ledger.change(func(run *checkpoint.Run) { run.Reported = true }); err != nil {
			return err
		}
	}
	p.board.reportSuccess(p.settings.ReportSuccessAfter)
	return nil
}

// followsReport reports whether Azure has heard of success, and this step is not among those that it was told of.
func (p *pass) followsReport(name string) bool {
	at := p.position(name)
	return p.ledger.read().Reported && (at < 0 || at > p.position(p.settings.ReportSuccessAfter))
}

// overdue is the failure at the deadline: the obstacle that was being retried, if there was one.
func (p *pass) overdue() *failure.Error {
	deadline := time.Duration(p.settings.Deadline)
	activity, obstacle := p.board.doing()
	if obstacle != nil {
		return failure.New(obstacle.Code, obstacle.Advice, "at the deadline of %s, %s", deadline, obstacle)
	}
	return failure.New(failure.DeadlineExceeded, "Find out what took so long, or raise `deadline`; Azure itself waits 90 minutes.",
		"the deadline of %s passed while it was %s", deadline, activity)
}
