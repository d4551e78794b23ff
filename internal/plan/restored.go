package plan

import (
	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// Restored returns why no step may run, if one that runs only once has finished on the VM whose backup this one was made from.
func (w World) Restored(steps []settings.Step) *failure.Error {
	for _, step := range steps {
		record := w.Inherited[step.Name]
		finished := record.Done != nil || record.Runs > 0 || record.Phase == checkpoint.Rebooting
		if step.When != settings.Once || !finished {
			continue
		}
		why := failure.New(failure.StateRestored,
			"To keep that state, so that finished steps stay finished, run `afterboot adopt`. "+
				"To start afresh, with empty folders and every step run again, run `afterboot clean` and update the extension.",
			"it runs only once, and has finished on the VM whose disk this one was made from, so no step was run")
		why.Step = step.Name
		return why
	}
	return nil
}
