//go:build integration

package faults

import (
	"fmt"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

func TestARunnerThatKeepsDyingStillReachesItsDeadline(t *testing.T) {
	t.Parallel()
	c := &trial{t: t}
	c.on(bed.NewVM(t))
	store := bed.NewBlobStore(t, c.Machine.Metadata)
	c.onKill = func() { c.arm(1, "before place") } // as if unpacking it ran out of memory
	c.onKill()
	c.prepare(bed.Settings{Public: store.Settings + fmt.Sprintf("deadline: 2s\nsteps: [{name: a, files: %q, run: mark}]", store.PutJob("#!/bin/sh\n"))})
	bed.WantFailure(t, c.finish(), failure.DeadlineExceeded)
	c.WantMarks()
}
