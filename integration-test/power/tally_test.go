//go:build integration && slow

package power

import (
	"fmt"
	"slices"

	"github.com/afterboot/afterboot/status"
)

// tally counts what the runs have been through.
type tally struct {
	runs, reboots, kills int
	// midRun counts the cuts after `enable` had returned that left no final status on disk, and places says where they fell.
	midRun int
	places map[string]int
	// lossy counts those that lost data which a step had finished writing.
	lossy int
}

// count takes note of a cut, and describes it.
func (t *tally) count(p *promise, reported status.Status, found tree) string {
	switch {
	case !p.enabled:
		return "a cut before enable had returned"
	case reported.State == status.Success:
		return "a cut after the final status"
	}
	t.midRun++
	i := slices.IndexFunc(p.steps, func(s *progress) bool { return !s.recordedDone() || s.record.phase == rebooting })
	if i < 0 {
		t.places["before the final status"]++
		return fmt.Sprintf("cut %d, before the final status", t.midRun)
	}
	s, place := p.steps[i], "before a step"
	switch phase := s.record.phase; {
	case phase == rebooting, phase == continuing:
		place = "around a reboot"
	case phase == running && s.ended:
		place = "between a step's end and its record"
		if !s.leaves.in(found) {
			t.lossy++
		}
	case phase == running:
		place = "in a step"
	}
	t.places[place]++
	return fmt.Sprintf("cut %d, %s (%s)", t.midRun, place, s.Name)
}
