//go:build linux

package simulator

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/status"
)

var (
	// ticking is what changes in a substatus while nothing happens: its clock and a download's count.
	ticking = regexp.MustCompile(`^(Running) for [\w.µ]+|, [\d.]+ \w*B (?:so far|of [\d.]+ \w*B)$`)
	// obstacle finds what is being retried, which only the top-level message explains.
	obstacle = regexp.MustCompile(`^.*?(Still trying \(.*)|^Enable in progress: (.*)`)
)

// event is a step's change of state, or a line that it printed.
type event struct {
	step   string
	state  status.State
	text   string
	output bool
}

// steps turns a status file and the steps' redacted logs into events, each given once.
type steps struct {
	statusPath, stateDir string
	told                 map[string]string // by step; "" is the request itself
	logs                 map[output.Log]*log
}

func newSteps() *steps { return &steps{logs: map[output.Log]*log{}} }

func (s *steps) follow(statusPath, stateDir string) {
	s.statusPath, s.stateDir, s.told = statusPath, stateDir, map[string]string{}
}

func (s *steps) news() (events []event) {
	current, err := status.Read(s.statusPath)
	if err != nil {
		return nil // there is none yet; a broken one is for the agent to report
	}
	for _, sub := range current.Substatus {
		summary := summary(sub)
		if summary == status.Pending || strings.HasSuffix(summary, ": about to start") {
			continue
		}
		change := s.changed(sub.Name, event{step: sub.Name, state: sub.State, text: ticking.ReplaceAllString(summary, "$1")})
		switch {
		case strings.HasPrefix(summary, "Running for "):
			events = slices.Concat(events, change, s.printed(sub.Name, false))
		case strings.HasPrefix(summary, "Running"): // the log can be ahead of the status, so it waits its turn
			events = append(events, change...)
		default:
			events = slices.Concat(events, s.printed(sub.Name, true), change)
		}
	}
	if found := obstacle.FindStringSubmatch(current.Message); found != nil {
		events = append(events, s.changed("", event{step: "handler", state: status.Warning, text: found[1] + found[2]})...)
	}
	return events
}

func summary(sub status.Substatus) string {
	line, _, _ := strings.Cut(sub.Message, "\n")
	return line
}

func (s *steps) changed(key string, e event) []event {
	if s.told[key] == e.text {
		return nil
	}
	s.told[key] = e.text
	return []event{e}
}

func (s *steps) printed(step string, ended bool) (events []event) {
	for _, path := range []output.Log{output.Stdout(s.stateDir, step), output.Stderr(s.stateDir, step)} {
		if s.logs[path] == nil {
			s.logs[path] = &log{reader: path.Follow()}
		}
		for _, line := range s.logs[path].lines(ended) {
			events = append(events, event{step: step, text: line, output: true})
		}
	}
	return events
}

func (s *steps) close() {
	s.statusPath = ""
	for _, l := range s.logs {
		l.reader.Close()
	}
}

type log struct {
	reader *output.Reader
	unread bytes.Buffer
}

// lines returns the new whole lines, and once the step has ended the rest too.
func (l *log) lines(ended bool) (lines []string) {
	_ = l.reader.CopyTo(&l.unread) // what cannot be read now is tried again
	end := l.unread.Len()
	if !ended {
		end = bytes.LastIndexByte(l.unread.Bytes(), '\n') + 1
	}
	for line := range strings.Lines(string(l.unread.Next(end))) {
		line = strings.TrimRight(line, "\r\n")
		lines = append(lines, line[strings.LastIndexByte(line, '\r')+1:]) // a progress bar's last frame
	}
	return lines
}
