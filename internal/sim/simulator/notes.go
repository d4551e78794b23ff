//go:build linux

package simulator

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/afterboot/afterboot/internal/host/linux"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/status"
)

// openCheckpoint gives the handler's own records.
func openCheckpoint(machine *sim.Machine) (*store.Store, error) {
	handler := linux.New(machine.Environ())
	vm, err := handler.VMID()
	if err != nil {
		return nil, err
	}
	return store.Open(store.HomeOn(handler).Place(listname.Default), vm)
}

// notSimulated names each thing once: what the machine did not do, what the settings ask in vain,
// and what earlier goals have listed.
func notSimulated(machine *sim.Machine, goal Goal, earlier []Outcome) ([]string, error) {
	notes, err := machine.NotSimulated()
	if err != nil {
		return nil, err
	}
	// Only the handler sees the steps of stepsFrom.
	var records map[string]plan.Record
	state, err := openCheckpoint(machine)
	if err == nil {
		records, err = state.Steps()
	}
	if err != nil && !errors.Is(err, store.ErrNone) {
		return nil, fmt.Errorf("cannot tell which steps extracted files: %w", err)
	}
	for name, record := range records {
		if basis := record.Latest(); basis != nil && basis.Fingerprint["extract"] != "" {
			notes = append(notes, "extract, in step "+name+": its files go under $AFTERBOOT_ROOT, where scripts do not look")
		}
	}
	for _, dropped := range goal.dropped {
		notes = append(notes, "the "+dropped.key+" setting")
	}
	for _, outcome := range earlier {
		notes = append(notes, outcome.NotSimulated...)
	}
	slices.Sort(notes)
	return slices.Compact(notes), nil
}

const forbiddenHint = "the simulator may be the cause: its scripts cannot change /proc or /sys, mount, " +
	"load a module, set the clock or change the firewall"

var refusedByKernel = regexp.MustCompile(`(?i)read-only file system|operation not permitted|permission denied`)

// looksForbidden reports whether a step failed in the words of a refusal by the overlay.
func looksForbidden(s status.Status) bool {
	return slices.ContainsFunc(s.Substatus, func(sub status.Substatus) bool {
		return sub.State == status.Error && refusedByKernel.MatchString(sub.Message)
	})
}
