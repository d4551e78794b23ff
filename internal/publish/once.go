package publish

import (
	"context"
	"time"

	"github.com/afterboot/afterboot/internal/azure/upload"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/job"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/settings"
)

// This file has the entries that a command writes itself.

// Refuse makes one try at the entry for a refusal that has been recorded. Read is what could be read of its settings.
func Refuse(ctx context.Context, config Config, refused *lifecycle.Record, read *settings.Settings) {
	w := newWriter(config)
	defer w.close()
	w.use(refused, read)
	_ = w.round(ctx, true) // the runner tries too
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
		for destination, want := range w.look() {
			want.entry = w.removed()
			_ = w.send(ctx, destination, want)
		}
		return nil
	})
}
