package runner

import (
	"slices"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/azure/upload"
	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/internal/hold"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/redact"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/settings"
)

// board is a pass's live report. The walk changes it as often as it likes; it is
// published on a timer, so that the cost of a status does not grow with the list.
type board struct {
	desk
	// quiet keeps a pass for a new boot out of the status, unless it changes the outcome.
	quiet  bool
	keeper *hold.Keeper
	outbox *upload.Outbox
	hidden func() redact.Redactor

	mu      sync.Mutex
	report  report.Report
	steps   []settings.Step
	index   map[string]int
	active  string    // the step that the walk is at
	started time.Time // of the attempt under way
	now     moment

	publishing sync.Mutex
	published  report.Report
}

// moment is what the walk is doing right now.
type moment struct {
	activity     string
	download     *report.Download
	obstacle     *failure.Error
	atNode       bool // the hold's obstacle is the request's
	delaysReboot bool
	condition    string // the waitFor condition that does not hold yet
}

func newBoard(d desk, req request.Request, keeper *hold.Keeper, outbox *upload.Outbox, customScript, quiet bool) *board {
	b := &board{desk: d, keeper: keeper, outbox: outbox, quiet: quiet, report: report.New(req, report.Running), now: moment{activity: "starting"}}
	b.report.CustomScript = customScript
	return b
}

// list sets the steps.
func (b *board) list(steps []settings.Step, world plan.World, warnings []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.index, b.now = make(map[string]int, len(steps)), moment{activity: "running the steps"}
	b.steps, b.report.Warnings = steps, warnings
	for i, step := range steps {
		b.index[step.Name] = i
		b.report.Steps = append(b.report.Steps, b.row(step.Name, world.Records[step.Name]))
	}
}

func (b *board) warn(warning string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.report.Warnings, warning) {
		b.report.Warnings = append(b.report.Warnings, warning)
	}
}

func (b *board) reportSuccess(after string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.report.SuccessAfter = after
}

// overrun makes the report a failure while its step still runs; nil undoes that.
func (b *board) overrun(why *failure.Error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.report.State, b.report.Failure = report.Failed, why; why == nil {
		b.report.State = report.Running
	}
}

// show updates a step from its record.
func (b *board) show(name string, record checkpoint.Step) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if at, listed := b.index[name]; listed {
		b.report.Steps[at] = b.row(name, record)
	}
}

// enter says which step the walk is at, and what it is doing there.
func (b *board) enter(name, activity string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.active, b.now = name, moment{activity: activity}
}

// awaiting says that a step waits for one of its waitFor conditions.
func (b *board) awaiting(name, condition, what string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.active = name
	b.now = moment{activity: "waiting for " + what, condition: condition}
}

func (b *board) leave() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.report.State != report.Rebooting {
		b.active, b.now = "", moment{activity: "running the steps"}
	}
}

func (b *board) releasing() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.active, b.now = "", moment{activity: "releasing the node", atNode: true}
}

func (b *board) rebooting(name, activity string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.report.State, b.active, b.now = report.Rebooting, name, moment{activity: activity}
}

func (b *board) downloading(p fetch.Progress) {
	if p.Activity != "" {
		b.tell(p.Activity, p.Obstacle)
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.now = moment{activity: "downloading " + p.Name, download: &report.Download{Name: p.Name, Done: p.Done, Total: p.Total}, obstacle: p.Obstacle.Redacted(b.hidden())}
}

func (b *board) tell(activity string, obstacle *failure.Error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.now = moment{activity: activity, obstacle: obstacle.Redacted(b.hidden())}
}

func (b *board) doing() (activity string, obstacle *failure.Error) {
	r := b.snapshot()
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.now.activity, r.Obstacle
}

func (b *board) startClock(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.active, b.now, b.started = name, moment{activity: "running"}, time.Now()
}

// stopClock returns how long the attempt ran, or zero if none is under way.
func (b *board) stopClock() (took time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.started.IsZero() {
		took, b.started = time.Since(b.started), time.Time{}
	}
	return took
}

func (b *board) delayReboot(name, activity string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.active, b.now = name, moment{activity: activity, delaysReboot: true}
}
