//go:build integration

package lists

import (
	"fmt"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/report"
)

var (
	// long is in mid-step until the test releases it.
	long = steps(`
- {name: tune, run: MARK, when: everyBoot}
- {name: long, run: 'echo $$ >ROOT/script-$AFTERBOOT_LIST; MARK; hold'}
- {name: last, run: 'MARK; echo all done'}`)
	short = steps("[{name: tune, run: MARK, when: everyBoot}]")
)

// remove takes the extension away as the guest agent does once its `disable` has run out of time.
func (v vm) remove(list string) {
	v.T.Helper()
	if list != base {
		v.WantCommand(0, "", "remove", "--name", list)
		return
	}
	bed.Must(v.T, v.Agent.Run(v.T.Context(), v.Agent.Handler, "uninstall"))
	v.Agent.Handler = nil
}

func (v vm) isInScript(list string) bool {
	return bed.Exists("/proc/" + strings.TrimSpace(bed.ReadText(v.T, v.Machine.Path("script-"+list))) + "/exe")
}

func (v vm) wantGone(list string) {
	v.T.Helper()
	if r, err := v.report(list); err != nil || r.State != report.Pending {
		v.T.Errorf("list %s is still %s (%v)", list, r.State, err)
	}
}

func (v vm) wantNoAfterboot() {
	v.T.Helper()
	v.AwaitIdle(0)
	for _, path := range []string{bed.StateDir, "var/log/afterboot", "usr/local/bin/afterboot"} {
		if bed.Exists(v.Machine.Path(path)) {
			v.T.Errorf("/%s is left, with %q", path, bed.FilesUnder(v.T, v.Machine.Path(path)))
		}
	}
}

// forEachPair removes the extension's list beside a named one, and the reverse.
func forEachPair(t *testing.T, test func(v vm, leaves, stays string)) {
	for leaves, stays := range map[string]string{base: team, team: base} {
		t.Run(leaves+" leaves", func(t *testing.T) {
			t.Parallel()
			test(newVM(t), leaves, stays)
		})
	}
}

func TestARemovalEndsItsOwnStepAndTheOtherListGoesOn(t *testing.T) {
	t.Parallel()
	forEachPair(t, func(v vm, leaves, stays string) {
		v.send(stays, short)
		v.wantSuccess(stays, "tune")
		v.send(leaves, long)
		v.awaitMark(leaves + "/long")
		v.send(stays, steps("[{name: tune, run: MARK, when: everyBoot}, {name: new, run: MARK}]"))
		v.await(stays, waitsForCommand)

		v.remove(leaves)
		if v.isInScript(leaves) {
			v.T.Error("the removed list's script is still running")
		}
		v.wantGone(leaves)
		v.wantSuccess(stays, "tune", "new")
		v.reboot()
		v.wantSuccess(stays, "tune", "new", "tune")
		v.AwaitIdle(0)
		v.wantMarksOf(leaves, "tune", "long")

		v.remove(stays)
		v.wantNoAfterboot()
	})
}

func TestARemovalDoesNotDisturbTheOtherListsStep(t *testing.T) {
	t.Parallel()
	forEachPair(t, func(v vm, leaves, stays string) {
		v.send(leaves, steps("[{name: tune, run: MARK, when: everyBoot}, {name: gate, wait: {}}]"))
		v.await(leaves, waitsForAnswer)
		v.send(stays, long)
		v.awaitMark(stays + "/long")

		v.remove(leaves)
		v.wantGone(leaves)
		if !v.isInScript(stays) {
			v.T.Error("the other list's script has ended")
		}
		v.Release()
		v.wantSuccess(stays, "tune", "long", "last")
		v.WantCommand(0, "all done", "logs", "last", "--name", stays)

		v.T.Log("under its old name a list starts afresh, in the same boot")
		v.send(leaves, short)
		v.wantSuccess(leaves, "tune", "tune")
	})
}

// Neither may take itself for one of several, and so leave Afterboot behind.
func TestOfTwoRemovalsAtOnceOneTakesAfterboot(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	program := bed.Binary(t)
	v.send(team, slowToStop)
	v.awaitMark(team + "/long")
	v.send("other", steps("[{name: gate, wait: {}}]"))
	v.await("other", waitsForAnswer)

	first := v.startFrom(program, "remove", "--name", team)
	v.awaitMark("stopping")
	second := v.startFrom(program, "remove", "--name", "other")
	v.wantHeldUp(second, program)
	v.Release()
	first.want(0)
	second.want(0)
	v.wantNoAfterboot()
}

// slowToStop keeps a removal going until the test releases it.
var slowToStop = steps(`[{name: long, run: 'trap "mark stopping; hold; exit 1" TERM; MARK; while :; do sleep 0.05 || :; done'}]`)

func TestAnApplyDuringARemovalComesAfterIt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ neighbour, arrives string }{{"", team}, {"", "other"}, {"other", team}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			v := newVM(t)
			program := bed.Binary(t)
			if c.neighbour != "" {
				v.send(c.neighbour, short)
				v.wantSuccess(c.neighbour, "tune")
			}
			v.start(append(v.applyArguments(team, slowToStop), "--carrier", "cloud-init", "--detach", "--hand-over-after", "1ms")...).want(0)
			v.awaitMark(team + "/long") // which no command watches, so none keeps Afterboot's folders there

			removal := v.start("remove", "--name", team)
			v.awaitMark("stopping")
			apply := v.startFrom(program, v.applyArguments(c.arrives, steps("[{name: new, run: 'mark new; echo arrived', when: everyBoot}]"))...)
			v.wantHeldUp(apply, program)
			v.Release()
			removal.want(0)
			apply.want(0)

			v.WantCommand(0, "arrived", "logs", "new", "--name", c.arrives)
			if logs := v.Machine.Path("var/log/afterboot/lists", c.arrives); len(bed.FilesUnder(t, logs)) < 2 {
				t.Errorf("the runner's log is missing from %s", logs)
			}
			v.wantMarksOf(team, "long")
		})
	}
}

// wantHeldUp checks that a command outlasts some whole runs of another, which gives it time to meet the removal.
func (v vm) wantHeldUp(c *command, program string) {
	v.T.Helper()
	for range 3 {
		v.startFrom(program, "status", "--name", "nobody").want(3)
	}
	select {
	case <-c.ended:
		v.T.Fatalf("afterboot %s has ended during the removal:\n%s", c.args, &c.said)
	default:
	}
}
