//go:build integration

package faults

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/sim"
)

// This file adds a second list to the model. It has the same steps as the default list, but for the slow one.

// machineModel has a model for each list. Neither knows of the other's events: that is the promise.
type machineModel struct {
	model model
	team  model
	// teamIsBehind says that the slow step keeps the second list from work that its model has done.
	teamIsBehind bool
}

func (m *machineModel) apply(e event) {
	switch e.kind {
	case teamSettings:
		m.team.enable(e.goal.sequence, e.goal)
		m.teamIsBehind = true
	case teamSignal:
		m.team.apply(event{kind: signalEvent})
		m.teamIsBehind = true
	case teamRemoval:
		m.team = model{}
	default:
		m.model.apply(e)
	}
	m.teamIsBehind = m.teamIsBehind && m.model.standing == busy
}

// possibleForTeam has nothing for a list that is behind, since how far that has come depends on a race.
func (m *machineModel) possibleForTeam() []eventKind {
	switch {
	case m.teamIsBehind:
		return nil
	case m.team.standing == waiting:
		return []eventKind{teamSettings, teamRemoval, teamSignal, teamSignal}
	case m.team.installed:
		return []eventKind{teamSettings, teamSettings, teamSettings, teamRemoval}
	}
	return slices.Repeat([]eventKind{teamSettings}, 5)
}

// drawTeamsSteps mostly puts the wait first, so that other reboots come before the list's own.
func drawTeamsSteps(t *rapid.T) (steps []modelStep) {
	names := pick(t, []string{waitStep, plainStep}, []string{waitStep, plainStep}, []string{plainStep})
	middle := rapid.Permutation([]string{failingStep, rebootStep}).Draw(t, "order")
	for _, name := range slices.Concat(names, middle, []string{followStep}) {
		steps = append(steps, modelStep{name: name, version: pick(t, 0, 0, 1, badVersion)})
	}
	return steps
}

// teamsBootStep notes each boot, in a file of the probe that has its name.
const teamsBootStep = "mount"

// teamsSettings allows one reboot, so the list fails if it is charged for any but its own.
func teamsSettings(g *goal) string {
	const owed = "$AFTERBOOT_ROOT/run/reboot-owed-to-team"
	steps := []string{
		"maxReboots: 1\nsteps:",
		fmt.Sprintf("{name: %s, when: everyBoot, run: cat $AFTERBOOT_ROOT/%s >>$AFTERBOOT_ROOT/%s/%[1]s}", teamsBootStep, sim.BootIDFile, bed.ProbeDir),
	}
	for _, s := range g.steps {
		script := "if test -e " + owed + "; then mark " + teamMark + "too-soon; fi; MARK"
		var more string
		switch s.name {
		case waitStep:
			steps = append(steps, fmt.Sprintf("{name: %s, wait: {}, revision: %d}", s.name, s.version))
			continue
		case followStep:
			more = ", rerunAfter: " + plainStep
		case failingStep:
			script += fmt.Sprint("; test $VERSION != ", badVersion)
		case rebootStep:
			script = "MARK; touch " + owed
			more = ", reboot: after"
		}
		steps = append(steps, fmt.Sprintf("{name: %s, run: %q, env: {VERSION: %d}%s}", s.name, script, s.version, more))
	}
	return strings.Join(steps, "\n- ")
}

// teamAgrees is agrees for the second list. What the slow step holds up is judged once that has ended.
func (p *player) teamAgrees(trace []string) error {
	var err error
	switch {
	case !p.team.installed && bed.Exists(p.Machine.Path(teamStateDir)):
		return errors.New("the second list's state is still there")
	case p.model.standing == busy:
		return nil
	case p.team.installed:
		err = errors.Join(p.teamIs(p.team.isAsReported), p.teamServedThisBoot(trace))
	}
	return errors.Join(err, ranAsPromised(p.marksOfTeam()[p.teamMarked:], ofTeam(p.team.marks), cutOff(trace[p.teamTraced:])))
}

func (m *model) isAsReported(r report.Report) bool {
	switch m.standing {
	case waiting:
		return waitsForAnswer(r) && r.Earlier == nil
	case failed:
		return r.State == report.Failed && r.Failure.Code == failure.CommandFailed && !r.BootStepsLeft
	default:
		return hasSucceeded(r)
	}
}

func (p *player) teamServedThisBoot(trace []string) error {
	boot, _ := os.ReadFile(p.Machine.Path(sim.BootIDFile))
	served, _ := os.ReadFile(p.ProbeFile(teamsBootStep))
	if runs := strings.Count(string(served), string(boot)); runs == 0 || runs > 1+cutOff(trace)[teamMark+teamsBootStep] {
		return fmt.Errorf("the second list's boot step has run %d times in this boot", runs)
	}
	return nil
}
