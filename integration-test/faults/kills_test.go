//go:build integration

package faults

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

var (
	bothSides  = flag.Bool("both-sides", false, "where one effect follows another, kill before the second as well as after the first")
	allStories = flag.Bool("all-stories", false, "tell the longer stories too")
)

// A story is something that happens to a VM, with checks that must hold wherever a kill comes.
// It is given a test for what all its trials share, such as a server.
type story func(*testing.T) func(*trial)

// trial is one telling of a story, with a kill at one point or at none.
type trial struct {
	*faultyVM
	t      *testing.T
	kill   point
	reboot bool
	told   status.Status // at the kill
}

// The lines of a trace between which a story has its points.
const (
	beginLine = "faults begin: "
	endLine   = "faults end"
)

// on says which machine the story is about.
func (c *trial) on(v bed.VM) {
	c.faultyVM = withFaults(v)
	c.rebootOnKill = c.reboot
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Logf("the trace:\n%s", strings.Join(c.trace(), "\n"))
		}
	})
}

// begin says that the story's points are those from now on.
func (c *trial) begin() { c.beginAt("") }

// beginAt leaves out the points before the first whose name has this start, which another story has.
func (c *trial) beginAt(start string) {
	c.note(beginLine + start)
	if c.kill != (point{}) {
		c.arm(c.kill.nth, c.kill.name)
	}
}

// end leaves out the points from now on, which other stories have.
func (c *trial) end() { c.note(endLine) }

func (c *trial) send(s bed.Settings) {
	c.t.Helper()
	c.configure(s.File(c.t, c.Agent.Tenant))
}

// start sends a machine's first settings, where the story is about what the runner makes of them.
func (c *trial) start(s bed.Settings) {
	c.t.Helper()
	c.beginAt("after start")
	c.onKill = func() { c.told, _ = c.Agent.Status() }
	c.prepare(s)
}

// prepare sends a machine's first settings, where the story is not about installing.
func (c *trial) prepare(s bed.Settings) {
	c.t.Helper()
	c.spareCopies()
	c.send(s)
}

func (c *trial) await(accept func(status.Status) bool) (s status.Status) {
	c.t.Helper()
	c.eventually(func() (err error) {
		if s, err = c.Agent.Status(); err == nil && !accept(s) {
			err = fmt.Errorf("the status is %s", bed.ShowStatus(s))
		}
		return err
	})
	return s
}

// finish returns the final status. Azure takes the first that it sees, so that must be the last too.
func (c *trial) finish() status.Status {
	c.t.Helper()
	first := c.await(sim.Final)
	c.eventually(c.idle)
	last := c.await(sim.Final)
	if sim.Final(c.told) {
		first = c.told
	}
	if first.State != last.State || first.Code != last.Code {
		c.t.Fatalf("the status was %s\nand then %s", bed.ShowStatus(first), bed.ShowStatus(last))
	}
	return last
}

func (c *trial) wantRan(want ...string) {
	c.t.Helper()
	bed.Must(c.t, ranAsPromised(c.marksOfDefault(), want, cutOff(c.trace())))
	bed.Must(c.t, ranOneAtATime(c.trace()))
}

// wantMarked is wantRan for marks of the form STEP or STEP:WORD, which tell a step's runs and its undo apart.
func (c *trial) wantMarked(want ...string) {
	c.t.Helper()
	bed.Must(c.t, markedAsPromised(c.Marks(), want, c.trace()))
}

func markedAsPromised(got, want, trace []string) error {
	bySteps, byMarks := cutOff(trace), map[string]int{}
	for _, mark := range want {
		step, _, _ := strings.Cut(mark, ":")
		byMarks[mark] = bySteps[step]
	}
	return errors.Join(ranAsPromised(got, want, byMarks), ranOneAtATime(trace))
}

// settle is wantMarked, and then starts the ledger anew.
func (c *trial) settle(want ...string) {
	c.t.Helper()
	c.wantMarked(want...)
	bed.Must(c.t, os.Truncate(c.ProbeFile("ledger"), 0))
}

// hasRecordedQueue reports whether anything that a command has asked for since begin is on disk.
func (c *trial) hasRecordedQueue() bool {
	trace := c.trace()
	return slices.ContainsFunc(trace[slices.Index(trace, beginLine):], func(line string) bool { return bed.FollowsWriteOf(bed.QueueRecord, line) })
}

// points lists where the story's faults could have come.
func (c *trial) points() []point {
	trace := c.trace()
	if end := slices.Index(trace, endLine); end >= 0 {
		trace = trace[:end]
	}
	at := slices.IndexFunc(trace, func(line string) bool { return strings.HasPrefix(line, beginLine) })
	points := pointsIn(trace[at+1:], *bothSides)
	return points[slices.IndexFunc(points, func(p point) bool { return strings.HasPrefix(p.name, strings.TrimPrefix(trace[at], beginLine)) }):]
}

// tally counts the kills that were survived, by the point's verb.
type tally struct {
	sync.Mutex
	kills  map[string]int
	missed int
}

func (y *tally) add(at point, killed bool) {
	y.Lock()
	defer y.Unlock()
	if !killed {
		y.missed++ // how often a status is written depends on the clock
	} else {
		y.kills[strings.Fields(at.name)[1]]++
	}
}

func (y *tally) String() string {
	total := 0
	for _, count := range y.kills {
		total += count
	}
	return fmt.Sprintf("survived %d kills, %v; %d more trials did not pass their point", total, y.kills, y.missed)
}

func TestAKillAtEachFaultPointKeepsThePromise(t *testing.T) {
	t.Parallel()
	stories := maps.Clone(stories)
	if *allStories {
		maps.Copy(stories, longerStories)
	}
	all, told := &tally{kills: map[string]int{}}, 0
	t.Cleanup(func() {
		t.Log(all)
		if diff := cmp.Diff(verbsInSource(t, "internal/host/windows"), slices.Sorted(maps.Keys(all.kills))); told == len(stories) && !t.Failed() && diff != "" {
			t.Errorf("each kind of fault point needs a story (-source +killed):\n%s", diff)
		}
	})
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tell, rehearsal := story(t), &trial{t: t}
			if tell(rehearsal); t.Failed() {
				return
			}
			all.Lock()
			told++
			all.Unlock()
			for _, at := range rehearsal.points() {
				for _, then := range []string{"restart", "reboot"} {
					t.Run(fmt.Sprint(at, " ", then), func(t *testing.T) {
						t.Parallel()
						c := &trial{t: t, kill: at, reboot: then == "reboot"}
						tell(c)
						all.add(at, c.kills > 0)
					})
				}
			}
		})
	}
}

// verbsInSource lists the kinds of fault point that the product has, outside the folder for another system.
func verbsInSource(t *testing.T, otherHost string) (verbs []string) {
	call, source := regexp.MustCompile(`\tfault\.At\("\w+", "(\w+)"|\tdefer fault\.Around\("(\w+)"`), os.DirFS(bed.Checkout(t))
	bed.Must(t, fs.WalkDir(source, "internal", func(path string, _ fs.DirEntry, err error) error {
		if path == otherHost {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		text, err := fs.ReadFile(source, path)
		for _, match := range call.FindAllStringSubmatch(string(text), -1) {
			verbs = append(verbs, match[1]+match[2])
		}
		return err
	}))
	slices.Sort(verbs)
	return slices.Compact(verbs)
}
