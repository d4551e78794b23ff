//go:build integration

package faults

import (
	"fmt"
	"slices"
	"strings"
)

// Each of the model's steps has a name that says what it does.
const (
	plainStep   = "plain"   // in any of the modes of `when`
	followStep  = "follows" // has rerunAfter: plain
	failingStep = "fails"   // at badVersion
	rebootStep  = "reboots"
	slowStep    = "slow" // until it is released
	waitStep    = "gate"

	badVersion = 2
)

type modelStep struct {
	name    string
	version int
	when    string
}

// goal is one set of settings under its sequence number.
type goal struct {
	sequence int
	steps    []modelStep
}

func (g *goal) is(other *goal) bool {
	return g != nil && g.sequence == other.sequence && slices.Equal(g.steps, other.steps)
}

func (g *goal) String() string {
	var steps []string
	for _, s := range g.steps {
		steps = append(steps, strings.TrimSpace(fmt.Sprint(s.name, s.version, " ", s.when)))
	}
	return fmt.Sprintf("%d: %s", g.sequence, strings.Join(steps, ", "))
}

// standing is where the goal in force has got to.
type standing string

const (
	between   standing = "between steps" // only while disabled
	busy      standing = "in the slow step"
	waiting   standing = "at the wait"
	failed    standing = "failed"
	succeeded standing = "succeeded"
)

type success struct{ version, plainRuns int }

type model struct {
	installed, disabled bool
	version             string
	sequence            int
	refused             bool  // the latest settings were invalid
	current, next       *goal // next waits for the slow step
	at                  int
	standing            standing
	answered            bool
	interruptions       int

	// firewallWorked says that the boot step at the end of every list has been reached.
	firewallWorked bool

	done      map[string]success
	plainRuns int
	marks     []string // since they were last taken
}

func (m *model) takeMarks() (marks []string) {
	marks, m.marks = m.marks, nil
	return marks
}

// enable is the agent's command, with a goal that may have been seen before; nil stands for invalid settings.
func (m *model) enable(sequence int, g *goal) {
	if !m.installed {
		*m = model{installed: true, version: "1.0.0", done: map[string]success{}}
	}
	m.disabled, m.sequence, m.refused = false, sequence, g == nil
	if g != nil {
		if m.next = g; m.current.is(g) {
			m.next = nil
		}
	}
	m.advance()
}

// latest is what the agent sends when it repeats itself.
func (m *model) latest() *goal {
	switch {
	case m.refused:
		return nil
	case m.next != nil:
		return m.next
	}
	return m.current
}

// advance goes on for as long as nothing blocks.
func (m *model) advance() {
	if m.disabled || m.standing == busy {
		return
	}
	if m.next != nil {
		m.current, m.next, m.at, m.standing, m.answered, m.interruptions = m.next, nil, 0, between, false, 0
	}
	if m.current == nil || m.standing == failed {
		return
	}
	for ; m.at < len(m.current.steps); m.at++ {
		s := m.current.steps[m.at]
		if !m.isDue(s) {
			continue
		}
		if delete(m.done, s.name); s.name != waitStep {
			m.marks = append(m.marks, s.name)
		}
		switch {
		case s.name == slowStep:
			m.standing = busy
		case s.name == waitStep && !m.answered:
			m.standing = waiting
		case s.name == failingStep && s.version == badVersion:
			m.standing = failed
		default:
			m.complete(s)
			continue
		}
		return
	}
	m.standing = succeeded
	m.firewallWorked = true
}

func (m *model) isDue(s modelStep) bool {
	last, done := m.done[s.name]
	switch {
	case !done, s.when == "everyUpdate", s.name == followStep && last.plainRuns != m.plainRuns:
		return true
	}
	return s.when != "once" && last.version != s.version
}

func (m *model) complete(s modelStep) {
	if s.name == plainStep {
		m.plainRuns++
	}
	m.done[s.name] = success{s.version, m.plainRuns}
}

// release lets the slow step finish.
func (m *model) release() {
	m.complete(m.current.steps[m.at])
	m.at, m.standing = m.at+1, between
	m.advance()
}

// interrupt is a crash or a reboot.
func (m *model) interrupt() {
	if m.standing == busy {
		m.standing = between
		m.interruptions++
	}
	m.advance()
}

// disable lets a command finish.
func (m *model) disable() {
	if m.disabled = true; m.standing == busy {
		m.release()
	}
}

// takesSignal reports whether an answer can be for nothing but the wait of the goal in force.
func (m *model) takesSignal() bool {
	return m.next == nil && m.current != nil && slices.ContainsFunc(m.current.steps, func(s modelStep) bool { return s.name == waitStep })
}
