package publish

import (
	"context"
	"time"

	"github.com/afterboot/afterboot/internal/azure/upload"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/job"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
)

// This file has the entries that a command writes itself.

// Refuse makes one try at the entry for a refusal that has been saved. Req still has what came on standard input.
// After an error the call stays open.
func Refuse(ctx context.Context, config Config, req request.Request) error {
	w := newWriter(config)
	defer w.close()
	w.use(&lifecycle.Record{Request: req}, config.Read(req))
	w.leavesCallOpen = true
	return w.round(ctx, true)
}

// Damage makes one try at saying that the list's state cannot be read, and so keeps no record.
func Damage(ctx context.Context, j *job.Job, output upload.Output, why *failure.Error) {
	entry := entryOf(report.OfError(why).OfList(j.Place.Name))
	entry.Label = j.Settings.Label
	entry.Received = time.Now()
	var w writer
	_ = w.put(ctx, &source{Job: j, output: output}, redacted(entry, j.Hidden())) // the status has the damage
}

// Remove makes one try at saying that the list is gone.
func Remove(ctx context.Context, config Config) {
	if !HasEntry(config.Store) {
		return
	}
	w := newWriter(config)
	defer w.close()
	_ = w.exclusively(ctx, func() error { // the list goes all the same
		for place, want := range w.look() {
			want.entry = w.removed()
			_ = w.send(ctx, place, want)
		}
		return nil
	})
}
