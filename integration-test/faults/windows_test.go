//go:build integration

package faults

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wine"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

var allUnderWine = flag.Bool("all-under-wine", false, "kill the build for Windows at each point of its stories, and not at a sample")

// wineTrial is a trial of the build for Windows. Its own service starts the runner again, after a kill and at boot.
type wineTrial struct {
	*wine.VM
	faultPoints
	kill   point
	reboot bool

	killed bool          // and that has been dealt with
	told   status.Status // at the kill
}

func newWineTrial(t *testing.T, kill point, reboot bool) *wineTrial {
	v := wine.NewVM(t)
	c := &wineTrial{VM: v, faultPoints: newFaultPoints(t, v.Path(`C:\`)), kill: kill, reboot: reboot}
	v.Package, v.StartOver, v.BetweenBoots = wine.FaultyPackage(t, ""), c.tend, func() { c.note(bootLine) }
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the trace:\n%s", strings.Join(c.trace(), "\n"))
		}
	})
	return c
}

// begin says that the story's points are those from now on.
func (c *wineTrial) begin() {
	c.note(beginLine)
	if c.kill != (point{}) {
		c.arm(c.kill.nth, c.kill.name)
	}
}

func (c *wineTrial) points() []point {
	trace := c.trace()
	return pointsIn(trace[slices.Index(trace, beginLine)+1:], *bothSides)
}

// tend deals with the kill, and reports whether that has come since the last call.
func (c *wineTrial) tend() bool {
	trace := c.trace()
	at := slices.IndexFunc(trace, isKill)
	if at < 0 || c.killed {
		return false
	}
	c.killed = true
	c.told, _ = c.Status()
	if c.reboot {
		c.Reset()
	} else if strings.HasSuffix(trace[at], "[service]") {
		c.StartService() // as its recovery action would
	}
	return true
}

// eventually keeps the machine going until check passes.
func (c *wineTrial) eventually(check func() error) {
	c.T.Helper()
	bed.EventuallyAfter(c.T, wine.Slowness, func() error {
		err := check()
		if c.tend() {
			return errors.New("the kill has only just come")
		}
		return err
	})
}

func (c *wineTrial) await(accept func(status.Status) bool) (s status.Status) {
	c.T.Helper()
	c.eventually(func() (err error) {
		if s, err = c.Status(); err == nil && !accept(s) {
			err = fmt.Errorf("the status is %s", bed.ShowStatus(s))
		}
		return err
	})
	return s
}

// wantSuccess checks each final status that Azure may have seen: at the kill, the first after it, and the last.
func (c *wineTrial) wantSuccess() {
	c.T.Helper()
	bed.WantSuccess(c.T, c.await(sim.Final))
	c.eventually(c.Idle)
	bed.WantSuccess(c.T, c.await(sim.Final))
	if c.told.State == status.Error {
		c.T.Fatalf("at the kill the status was %s", bed.ShowStatus(c.told))
	}
}

func (c *wineTrial) wantMarked(want ...string) {
	c.T.Helper()
	bed.Must(c.T, markedAsPromised(c.Marks(), want, c.trace()))
}

func TestAKillUnderWineKeepsThePromise(t *testing.T) {
	t.Parallel()
	all := &tally{kills: map[string]int{}}
	t.Cleanup(func() { t.Log(all) })
	for name, story := range wineStories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			try := func(at point, then string) {
				t.Run(fmt.Sprint(at, " ", then), func(t *testing.T) {
					t.Parallel()
					c := newWineTrial(t, at, then == "reboot")
					story.tell(c)
					all.add(at, c.killed)
					if !c.killed && !*allUnderWine {
						t.Error("the point was not passed")
					}
				})
			}
			if !*allUnderWine {
				try(point{story.sample, 1}, story.then)
				return
			}
			var points []point
			t.Run("with no kill", func(t *testing.T) { // its VM ends with it
				rehearsal := newWineTrial(t, point{}, false)
				story.tell(rehearsal)
				points = rehearsal.points()
			})
			for _, at := range points {
				try(at, "restart")
				try(at, "reboot")
			}
		})
	}
}
