//go:build integration

package faults

import (
	"fmt"
	"slices"

	"pgregory.net/rapid"
)

type eventKind string

const (
	newSettings     eventKind = "new settings"
	restartedNumber eventKind = "restarted sequence number"
	invalidSettings eventKind = "invalid settings"
	enableAgain     eventKind = "enable"
	disableEvent    eventKind = "disable"
	versionChange   eventKind = "change of version"
	removalEvent    eventKind = "removal"
	signalEvent     eventKind = "signal"
	releaseEvent    eventKind = "the slow step ends"
	crashEvent      eventKind = "crash"
	rebootEvent     eventKind = "reboot"
	powerCutEvent   eventKind = "power cut"

	teamSettings eventKind = "settings for the second list"
	teamSignal   eventKind = "signal to the second list"
	teamRemoval  eventKind = "removal of the second list"
)

// event is something that happens to a machine at rest, or blocked in a step.
type event struct {
	kind    eventKind
	goal    *goal
	version string
	// killAt, unless it is zero, is the fault point of all that follows at which a kill comes too.
	killAt       int
	rebootOnKill bool
}

func (e event) String() string {
	text := string(e.kind)
	if e.goal != nil {
		text += " " + e.goal.String()
	} else if e.version != "" {
		text += " to " + e.version
	}
	if e.killAt > 0 {
		text += fmt.Sprintf(" (kill at point %d, reboot %t)", e.killAt, e.rebootOnKill)
	}
	return text
}

func (m *model) apply(e event) {
	switch e.kind {
	case newSettings, restartedNumber:
		m.enable(e.goal.sequence, e.goal)
	case invalidSettings:
		m.enable(m.nextSequence(), nil)
	case enableAgain:
		m.enable(m.sequence, m.latest())
	case disableEvent:
		m.disable()
	case versionChange:
		m.disable()
		m.version = e.version
		m.enable(m.sequence, m.latest())
	case removalEvent:
		*m = model{}
	case signalEvent:
		m.answered = m.answered || m.takesSignal()
		m.advance()
	case releaseEvent:
		m.release()
	case crashEvent, rebootEvent, powerCutEvent:
		m.interrupt()
	case teamSettings, teamSignal, teamRemoval: // which are nothing to this list
	}
}

func (m *model) nextSequence() int {
	if !m.installed {
		return 0
	}
	return m.sequence + 1
}

// possible lists what can happen next, the likelier more than once.
func (m *model) possible() []eventKind {
	kinds := []eventKind{newSettings, newSettings, newSettings, invalidSettings}
	if !m.installed {
		return kinds
	}
	kinds = append(kinds, restartedNumber, enableAgain, disableEvent, signalEvent, removalEvent, versionChange)
	if m.interruptions < 3 { // an interrupted step is run again only so often
		kinds = append(kinds, crashEvent, rebootEvent, powerCutEvent)
	}
	switch m.standing {
	case busy:
		return append(kinds, releaseEvent, releaseEvent, releaseEvent)
	case waiting:
		return append(kinds, signalEvent, signalEvent)
	default:
		return kinds
	}
}

// evenly draws without rapid's liking for the first few.
func evenly(t *rapid.T, n int) int {
	return int(rapid.Uint64Min(1<<32).Draw(t, "choice") * 0x9e3779b97f4a7c15 >> 33 % uint64(n))
}

func pick[T any](t *rapid.T, from ...T) T { return from[evenly(t, len(from))] }

// lives makes up what happens to a VM.
func lives(length int, hasTeam bool) *rapid.Generator[[]event] {
	return rapid.Custom(func(t *rapid.T) (events []event) {
		var both machineModel
		m := &both.model
		for len(events) < length {
			kinds := m.possible()
			if hasTeam {
				kinds = append(kinds, both.possibleForTeam()...)
			}
			e := event{kind: pick(t, kinds...)}
			switch e.kind {
			case newSettings:
				e.goal = &goal{m.nextSequence(), drawSteps(t, m.current)}
			case restartedNumber:
				e.goal = &goal{0, drawSteps(t, m.current)}
			case teamSettings:
				e.goal = &goal{both.team.nextSequence(), drawTeamsSteps(t)}
			case versionChange:
				e.version = pick(t, slices.DeleteFunc([]string{"0.9.0", "1.0.0", "1.1.0"}, func(v string) bool { return v == m.version })...)
			default:
			}
			// With the slow step under way, what a kill leads to depends on a race that the model cannot see.
			if m.standing != busy && pick(t, true, false) {
				e.killAt, e.rebootOnKill = 1+evenly(t, pick(t, 10, 30, 60)), pick(t, true, false)
			}
			both.apply(e)
			events = append(events, e)
		}
		return events
	})
}

// drawSteps mostly keeps what the settings in force say of a step.
func drawSteps(t *rapid.T, before *goal) (steps []modelStep) {
	if before != nil && evenly(t, 5) == 0 {
		return before.steps
	}
	middle := rapid.Permutation([]string{failingStep, rebootStep, slowStep, waitStep}).Draw(t, "order")[:1+evenly(t, 4)]
	for _, name := range slices.Concat([]string{plainStep}, middle, []string{followStep}) {
		s := modelStep{name: name, version: pick(t, 0, 0, 0, 1, badVersion)}
		if name == plainStep {
			s.when = pick(t, "onChange", "onChange", "once", "everyUpdate")
		}
		steps = append(steps, s)
	}
	return steps
}
