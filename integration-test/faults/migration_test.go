//go:build integration

package faults

import (
	"context"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/older"
	"github.com/afterboot/afterboot/internal/sim"
)

// migrationStory is an upgrade from 0.1.0 at some moment. Due are the steps that were still to run.
func migrationStory(at older.Moment, due ...string) story {
	return func(*testing.T) func(*trial) {
		return func(c *trial) {
			c.on(older.NewVM(c.t))
			c.spareCopies()
			older.StandIn(c.VM, at)
			firstBoot := c.read(sim.BootIDFile)
			c.begin()
			c.changeVersion("1.1.0")

			var want []string
			if at == older.InMidStep {
				want = append(want, "long")
				if c.boots > 0 { // which has cut the older runner's step off
					want = append(want, "long")
				}
				c.Release()
			}
			waits := at == older.InMidStep || at == older.InAWait
			if waits {
				c.await(bed.StepWaits("gate"))
			}
			c.end()
			if waits {
				c.insist(func(ctx context.Context) error { return c.afterboot(ctx, "signal", "gate") })
			}
			bed.WantSuccess(c.t, c.finish())
			c.send(bed.Settings{Public: older.Steps})
			bed.WantSuccess(c.t, c.finish())
			c.wantRan(append(want, due...)...)
			if at != older.AtRest && c.read(sim.BootIDFile) == firstBoot {
				c.t.Error("the reboot was forgotten")
			}
		}
	}
}
