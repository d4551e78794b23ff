//go:build integration && slow

package power

import (
	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/store"
)

// record is what the promise needs of a step's record.
type record struct {
	phase                          phase
	request, serial, interruptions int
	failure                        *failure.Error
}

type phase string

const (
	running    phase = "running"
	continuing phase = "between its two parts"
	rebooting  phase = "owed a reboot"
	ended      phase = "ended well"
	failed     phase = "failed"
)

// readRecords returns the steps' records on a disk.
func readRecords(found tree) (map[string]record, error) {
	s, err := store.Open(store.Home{StateDir: found.dir + "/" + bed.StateDir}.Place(listname.Default), vmID)
	if err != nil {
		return nil, err
	}
	steps, err := s.Steps()
	records := map[string]record{}
	for name, step := range steps {
		r := record{phase: phaseOf(step), serial: step.Serial, failure: step.Account().Failure}
		if step.Attempt != nil {
			r.request = step.Attempt.Request
			r.interruptions = step.Attempt.Interruptions
		} else {
			r.request = step.Outcome.Request
		}
		records[name] = r
	}
	return records, err
}

func phaseOf(step plan.Record) phase {
	switch {
	case step.Stands(), step.Is(plan.AwaitsProof):
		return ended
	case step.Is(plan.Running), step.Is(plan.RunningUntilOwnReboot):
		return running
	case step.Attempt != nil && step.Attempt.Part == plan.BetweenParts:
		return continuing
	case step.Is(plan.AwaitsReboot), step.Is(plan.AwaitsOwnReboot):
		return rebooting
	}
	return failed
}
