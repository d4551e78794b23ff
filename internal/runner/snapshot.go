package runner

import (
	"cmp"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/settings"
)

// How much of a step's output the status shows: Custom Script's figure while it matters, and less once it has succeeded.
const (
	longTail  = 4096
	shortTail = 1024
)

func (b *board) snapshot() report.Report {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.report
	r.Steps, r.Obstacle = slices.Clone(r.Steps), b.now.obstacle
	r.Node = nodeReport(b.keeper)
	if r.Node != nil {
		r.Node.Obstacle = r.Node.Obstacle.Redacted(b.hidden())
	}
	r.Warnings = slices.Clone(r.Warnings)
	for _, warning := range slices.Concat(b.keeper.State().Warnings, b.outbox.Warnings()) { // which quote servers
		r.Warnings = append(r.Warnings, b.hidden().OwnWords(warning))
	}
	if b.now.atNode && r.Node != nil {
		r.Obstacle = r.Node.Obstacle
	}
	r.Awaits = b.awaited(r.Obstacle != nil)
	at, listed := b.index[b.active]
	if !listed {
		r.Activity = b.now.activity
		return r
	}
	row := &r.Steps[at]
	row.Activity, row.Download = b.now.activity, b.now.download
	if row.State == report.Pending {
		row.State = report.Running
	}
	if !b.started.IsZero() {
		row.Seconds += time.Since(b.started).Truncate(time.Second).Seconds()
	}
	b.readTails(row)
	return r
}

// awaited says what the walk is waiting for, as far as that concerns a carrier. The board must be locked.
func (b *board) awaited(obstructed bool) report.Awaited {
	at, listed := b.index[b.active]
	switch {
	case b.now.delaysReboot:
		return report.AwaitsProvisioning
	case b.now.atNode && obstructed, listed && b.steps[at].Wait != nil && !b.started.IsZero():
		return report.AwaitsOthers
	case b.now.condition == settings.WaitCloudInit:
		return report.AwaitsCloudInit
	case b.now.condition != "":
		return report.AwaitsOthers
	}
	return ""
}

func (b *board) row(name string, record checkpoint.Step) report.Step {
	if record.Request != b.report.Request || record.Forced == b.report.Request {
		return report.Step{Name: name, State: report.Pending}
	}
	row := report.Step{Name: name, Reason: record.Reason, Attempt: record.Attempt, Seconds: record.Took.Seconds(), Failure: record.Failure, Unapplied: record.Unapplied}
	switch record.Phase {
	case checkpoint.Running, checkpoint.Retrying:
		row.State = report.Running
	case checkpoint.Rebooting, checkpoint.Continuing:
		row.State = report.Rebooting
	case checkpoint.Succeeded:
		row.State = report.Succeeded
	case checkpoint.Skipped:
		row.State = report.Skipped
	case checkpoint.Failed:
		row.State = report.Failed
	}
	if basis := cmp.Or(record.Done, record.Trying); basis != nil && row.State != report.Failed { // a failure may have come before any attempt
		row.Detail = basis.Detail
	}
	b.readTails(&row)
	return row
}

func (b *board) readTails(row *report.Step) {
	switch dir := b.machine.StateDir(); {
	case row.Attempt == 0: // the log is an earlier run's
	case b.report.CustomScript:
		row.Output, row.Stderr = output.Stdout(dir, row.Name).Tail(longTail), output.Stderr(dir, row.Name).Tail(longTail)
	case row.State == report.Succeeded:
		row.Output = output.Stdout(dir, row.Name).Tail(shortTail)
	default:
		row.Output = output.Stdout(dir, row.Name).Tail(longTail)
	}
}
