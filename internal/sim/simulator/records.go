//go:build linux

package simulator

import (
	"errors"
	"fmt"

	"github.com/afterboot/afterboot/internal/host/linux"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/internal/store"
)

// openCheckpoint gives the handler's own records.
func openCheckpoint(machine *sim.Machine) (*store.Store, error) {
	handler := linux.New(machine.Environ())
	vm, err := handler.VMID()
	if err != nil {
		return nil, err
	}
	return store.Open(store.DefaultPlace(handler), vm)
}

// notesOnExtracts goes by the handler's records, since only the handler sees the steps of stepsFrom.
func notesOnExtracts(machine *sim.Machine) (notes []string, err error) {
	state, err := openCheckpoint(machine)
	if errors.Is(err, store.ErrNone) {
		return nil, nil
	}
	var records map[string]plan.Record
	if err == nil {
		records, err = state.Steps()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot tell which steps extracted files: %w", err)
	}
	for name, record := range records {
		if basis := record.Latest(); basis != nil && basis.Fingerprint["extract"] != "" {
			notes = append(notes, "extract, in step "+name+": its files go under $AFTERBOOT_ROOT, where scripts do not look")
		}
	}
	return notes, nil
}
