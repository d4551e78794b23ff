//go:build integration

package faults

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

var modelLives = flag.Int("lives", 12, "how many seeded lives of a VM to check against the model")

func TestAVMDoesWhatTheModelSaysWhateverHappensToIt(t *testing.T) {
	t.Parallel()
	for seed := range *modelLives {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			p := &player{faultyVM: withFaults(bed.NewVM(t))}
			for _, e := range lives(25, seed%2 == 1).Example(seed) {
				p.play(e)
			}
		})
	}
}

// player puts a machine and the model through the same events.
type player struct {
	*faultyVM
	machineModel
	// marked and traced are how much of the ledger and of the trace earlier events account for.
	marked, traced int
	// teamMarked and teamTraced stay behind while the slow step holds the second list up.
	teamMarked, teamTraced int
}

func (p *player) play(e event) {
	p.T.Log(e)
	before := p.model
	p.apply(e)
	p.rebootOnKill = e.rebootOnKill
	if e.kind == teamSettings { // before any kill, since a repeated `apply` may or may not be an update
		p.applyForTeam(teamsSettings(e.goal))
	}
	if e.killAt > 0 {
		p.arm(e.killAt, "")
	}
	p.act(e, before)
	want := p.model.takeMarks()
	p.eventually(func() error { return p.agrees(want) })
	p.disarm()
	p.eventually(func() error { return p.agrees(want) })
	p.marked = len(p.marksOfDefault())
	p.traced = len(p.trace())
	if p.model.standing != busy {
		p.team.takeMarks()
		p.teamMarked = len(p.marksOfTeam())
		p.teamTraced = p.traced
	}
}

func (p *player) act(e event, before model) {
	if before.standing == busy && slices.Contains([]eventKind{disableEvent, versionChange, removalEvent}, e.kind) {
		go p.releaseOncePaused()
	}
	switch e.kind {
	case restartedNumber:
		p.Agent.Sequence = -1
		fallthrough
	case newSettings:
		p.configure(modelSettings(e.goal).File(p.T, p.Agent.Tenant))
	case invalidSettings:
		p.configure(bed.Settings{Public: "stepz: []"}.File(p.T, p.Agent.Tenant))
	case enableAgain:
		p.insist(p.Agent.Enable)
	case disableEvent:
		p.insist(p.Agent.Disable)
	case versionChange:
		p.changeVersion(e.version)
	case removalEvent:
		p.remove()
		for _, step := range []string{firstBootStep, lastBootStep} {
			bed.Must(p.T, os.RemoveAll(p.ProbeFile(step)))
		}
	case signalEvent:
		p.signal(before.takesSignal())
	case releaseEvent:
		p.Release()
	case crashEvent:
		p.crash()
	case rebootEvent:
		p.boot(p.Machine.Reboot)
	case powerCutEvent:
		p.boot(p.Machine.PowerCut)
	case teamSettings:
	case teamSignal:
		p.signalTeam()
	case teamRemoval:
		p.removeTeam()
		bed.Must(p.T, os.RemoveAll(p.ProbeFile(teamsBootStep)))
	}
}

// releaseOncePaused ends the slow step, for which `disable` waits.
func (p *player) releaseOncePaused() {
	bed.Eventually(p.T, func() error {
		if !p.IsPaused() {
			return errors.New("the run is not paused")
		}
		return nil
	})
	p.Release()
}

func (p *player) signal(taken bool) {
	send := func(ctx context.Context) error { return p.afterboot(ctx, "signal", waitStep) }
	if taken {
		p.insist(send)
	} else if send(p.T.Context()) == nil {
		p.T.Fatal("a signal was taken that no wait of the settings in force can have")
	}
}

func (p *player) crash() {
	text, _ := os.ReadFile(p.Machine.Path("run/afterboot/runner.pid")) // none may have run in this boot
	pids, err := p.Machine.Processes()
	bed.Must(p.T, err)
	if pid, _ := strconv.Atoi(string(text)); slices.Contains(pids, pid) && syscall.Kill(pid, syscall.SIGKILL) == nil {
		p.note(runnerKilledLine + string(text))
	}
}

// heldLine is the slow step's entry in the trace.
const heldLine = "held"

// The steps that note each boot, in a file of the probe that has their name.
const (
	firstBootStep = "tune"
	lastBootStep  = "firewall"
)

// modelSettings puts the goal's steps between two boot steps. No step may run while a reboot is owed.
func modelSettings(g *goal) bed.Settings {
	const probe, owed = "$AFTERBOOT_ROOT/" + bed.ProbeDir, "$AFTERBOOT_ROOT/run/reboot-owed"
	bootStep := func(name string) string {
		return fmt.Sprintf("{name: %s, when: everyBoot, run: cat $AFTERBOOT_ROOT/%s >>%s/%[1]s}", name, sim.BootIDFile, probe)
	}
	steps := []string{"steps:", bootStep(firstBootStep)}
	for _, s := range g.steps {
		script, more := "if test -e "+owed+"; then mark too-soon; fi; mark", ""
		switch s.name {
		case waitStep:
			steps = append(steps, fmt.Sprintf("{name: %s, wait: {}, revision: %d}", s.name, s.version))
			continue
		case plainStep:
			more = ", when: " + s.when
		case followStep:
			more = ", rerunAfter: " + plainStep
		case failingStep:
			script += fmt.Sprint("; test $VERSION != ", badVersion)
		case rebootStep:
			script, more = "mark; touch "+owed, ", reboot: after"
		case slowStep:
			script += "; echo " + heldLine + " >>$AFTERBOOT_ROOT/faults/trace; hold; rm " + probe + "/released"
		}
		steps = append(steps, fmt.Sprintf("{name: %s, run: %q, env: {VERSION: %d}%s}", s.name, script, s.version, more))
	}
	return bed.Settings{Public: strings.Join(append(steps, bootStep(lastBootStep)), "\n- ")}
}

// agrees says how the machine differs from the model, as it may until it has come to rest.
func (p *player) agrees(marks []string) error {
	m, trace := &p.model, p.trace()
	// The ledger is read last, when nothing more can be added to it.
	err := errors.Join(p.restsAsModelled(trace), p.reportsAsModelled(), p.servedThisBoot(trace), p.teamAgrees(trace), ranOneAtATime(trace))
	if err := errors.Join(err, ranAsPromised(p.marksOfDefault()[p.marked:], marks, cutOff(trace[p.traced:]))); err != nil {
		return fmt.Errorf("the model is %s (disabled: %t), but %w\n%s", m.standing, m.disabled, err, strings.Join(trace[p.traced:], "\n"))
	}
	return nil
}

func (p *player) restsAsModelled(trace []string) error {
	switch m := &p.model; {
	case !m.installed && !p.team.installed && bed.Exists(p.Machine.Path(bed.StateDir)):
		return errors.New("the state is still there")
	case !m.installed && bed.Exists(p.Machine.Path(bed.CheckpointDir)):
		return errors.New("the default list's state is still there")
	case m.standing == busy:
		if !isInSlowStep(trace) {
			return errors.New("the slow step is not running")
		}
		return nil
	case m.standing == waiting && !m.disabled:
		if p.HasQueuedSettings() {
			return errors.New("the latest settings have not taken over")
		}
		if said, _ := p.Machine.Command(p.T.Context(), p.program(), "status").Output(); !strings.Contains(string(said), "afterboot signal "+waitStep) {
			return fmt.Errorf("`afterboot status` says %s", said)
		}
		return nil
	case p.team.standing == waiting: // which keeps the runner up
		return p.hasLeft("default")
	}
	return p.idle()
}

// isInSlowStep goes by a script that the present runner has started. One whose runner was killed can still write to the trace.
func isInSlowStep(trace []string) bool {
	var isHeld bool
	for _, line := range slices.Backward(trace) {
		switch {
		case line == heldLine:
			isHeld = true
		case strings.HasPrefix(line, "before run "):
			return isHeld
		case endsRunner(line), strings.HasPrefix(line, "after run "):
			return false
		}
	}
	return false
}

func (p *player) reportsAsModelled() error {
	m := &p.model
	if !m.installed {
		return nil
	}
	s, err := p.Agent.Status()
	state, code := status.Transitioning, failure.Code(0)
	switch {
	case err != nil:
		return err
	case m.refused:
		state, code = status.Error, failure.SettingsInvalid
	case m.next != nil:
	case m.standing == succeeded:
		state = status.Success
	case m.standing == failed:
		state, code = status.Error, failure.CommandFailed
	}
	if s.State != state || s.Code != int(code) {
		return fmt.Errorf("the status is %s", bed.ShowStatus(s))
	}
	// Every sequence number that is not under way, or about to be, has had its answer.
	paths, err := filepath.Glob(filepath.Join(p.Agent.Handler.Dir, "status", "*.status"))
	for _, path := range paths {
		live := slices.ContainsFunc([]*goal{m.current, m.next}, func(g *goal) bool { return g != nil && path == p.Agent.Handler.StatusPath(g.sequence) })
		if older, err := status.Read(path); err != nil || !live && !sim.Final(older) {
			return errors.Join(err, fmt.Errorf("%s is %s", filepath.Base(path), bed.ShowStatus(older)))
		}
	}
	return err
}

// servedThisBoot checks that each boot step has run in this boot if it is due, and once but for being cut off.
// The last one is due once it has worked, whatever has failed before it since. Until then it must not run.
func (p *player) servedThisBoot(trace []string) error {
	m := &p.model
	inForce := m.current != nil && !m.disabled
	passIsOver := m.standing == succeeded || m.standing == failed
	boot, _ := os.ReadFile(p.Machine.Path(sim.BootIDFile))
	for step, due := range map[string]bool{firstBootStep: inForce, lastBootStep: inForce && passIsOver && m.firewallWorked} {
		served, _ := os.ReadFile(p.ProbeFile(step))
		runs := strings.Count(string(served), string(boot))
		most := 1 + cutOff(trace)[step]
		if step == lastBootStep && !m.firewallWorked {
			most = 0
		}
		if (due && runs == 0) || runs > most {
			return fmt.Errorf("the boot step %s has run %d times in this boot", step, runs)
		}
	}
	return nil
}
