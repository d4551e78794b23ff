package runner

import (
	"slices"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/activity"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
)

// The activities that follow the last step, on a node that is held and on any other machine.
const (
	releasing = "releasing the node"
	finishing = "finishing"
)

// progress is what a pass is doing right now. The walk changes it as often as it likes, and it is shown on a timer.
type progress struct {
	mu       sync.Mutex
	now      report.Progress
	started  time.Time // of the script that is running
	overdue  *failure.Error
	warnings []string
}

func (p *progress) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
}

func (p *progress) set(now report.Progress) { p.change(func() { p.now = now }) }

// swap is set, and returns what it has replaced.
func (p *progress) swap(now report.Progress) (before report.Progress) {
	p.change(func() {
		before = p.now
		p.now = now
	})
	return before
}

// enter says which step the pass is at, and what it is doing there.
func (p *progress) enter(step, activity string) {
	p.set(report.Progress{Step: step, Activity: activity})
}

func (p *progress) betweenSteps() { p.enter("", "running the steps") }

// describe says what the pass is doing at its present step.
func (p *progress) describe(activity string, obstacle *failure.Error) {
	p.change(func() {
		p.now.Activity = activity
		p.now.Obstacle = obstacle
		p.now.Download = nil
	})
}

func (p *progress) update(u activity.Update) {
	p.change(func() {
		p.now = report.Progress{Step: p.now.Step, Activity: u.Activity, Obstacle: u.Obstacle}
		if u.Activity == "" {
			p.now.Activity = "downloading " + u.Name
			p.now.Download = &report.Download{Name: u.Name, Done: u.Done, Total: u.Total}
		}
	})
}

func (p *progress) warn(warnings ...string) {
	p.change(func() {
		for _, warning := range warnings {
			if !slices.Contains(p.warnings, warning) {
				p.warnings = append(p.warnings, warning)
			}
		}
	})
}

// snapshot returns the progress with what the node and the logs have to say, free of secrets.
func (p *pass) snapshot() (now report.Progress) {
	p.progress.change(func() {
		now = p.progress.now
		now.Overdue = p.progress.overdue
		now.Warnings = slices.Clone(p.progress.warnings)
		if !p.progress.started.IsZero() {
			now.Seconds = time.Since(p.progress.started).Truncate(time.Second).Seconds()
		}
	})
	hidden := p.job.Secrets.Hidden()
	now.Request = p.request.ID
	now.Obstacle = now.Obstacle.Redacted(hidden)
	now.Hold = p.node.Hold()
	now.Hold.Obstacle = now.Hold.Obstacle.Redacted(hidden)
	followsLastStep := now.Step == "" && (now.Activity == releasing || now.Activity == finishing)
	if followsLastStep && now.Hold.Obstacle != nil {
		now.Obstacle = now.Hold.Obstacle
		now.Awaits = report.AwaitsOthers
	}
	for _, warning := range slices.Concat(p.node.Warnings(), p.logs.Warnings(), p.publisher.Warnings()) { // which quote servers
		now.Warnings = append(now.Warnings, hidden.OwnWords(warning))
	}
	return now
}

// show brings the status up to date. The records go first, so that it claims nothing that a crash could lose.
func (p *pass) show() error {
	if err := p.state.WriteStaged(); err != nil {
		return unrecorded(err)
	}
	return unrecorded(p.state.Show(p.snapshot()))
}
