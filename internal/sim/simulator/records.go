//go:build linux

package simulator

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/host/linux"
	"github.com/afterboot/afterboot/internal/sim"
)

// openCheckpoint gives the handler's own records.
func openCheckpoint(machine *sim.Machine) (*checkpoint.Store, error) {
	handler := linux.New(machine.Environ())
	vm, err := handler.VMID()
	if err != nil {
		return nil, err
	}
	return checkpoint.Open(filepath.Join(handler.StateDir(), "checkpoint"), vm)
}

// notesOnExtracts goes by the handler's records, since only the handler sees the steps of stepsFrom.
func notesOnExtracts(machine *sim.Machine) (notes []string, err error) {
	store, err := openCheckpoint(machine)
	if errors.Is(err, checkpoint.ErrNone) {
		return nil, nil
	}
	var records map[string]checkpoint.Step
	if err == nil {
		records, err = store.Steps()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot tell which steps extracted files: %w", err)
	}
	for name, record := range records {
		if basis := cmp.Or(record.Done, record.Trying); basis != nil && basis.Fingerprint["extract"] != "" {
			notes = append(notes, "extract, in step "+name+": its files go under $AFTERBOOT_ROOT, where scripts do not look")
		}
	}
	return notes, nil
}
