package status

import (
	"fmt"
	"sort"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/text"
)

// MaxSize is the size of the largest status file that the agent uploads whole.
const MaxSize = 128 << 10

// What remains of a status that is too big.
const (
	// maxMessage holds Custom Script's two 4 KiB tails even if every byte takes a six-byte escape.
	maxMessage = 52 << 10
	// urgentTails is the output that urgent entries share before any other entry is left out.
	urgentTails = 8 << 10
	maxLine     = 1 << 10
	maxName     = 256
)

// allowance is how much to keep of one class of substatus.
type allowance struct {
	entries int // how many, from the first
	line    int // bytes of each first line
	tail    int // bytes of each message's end
}

// fit encodes s in at most MaxSize bytes, giving up what a reader will miss least.
func fit(s Status, now time.Time) []byte {
	if data := encode(s, now); len(data) <= MaxSize {
		return data
	}

	whole := s.Message
	s.Operation = text.Head(s.Operation, maxName)
	if len(encode(Status{Message: whole}, now)) > maxMessage {
		s.Message = shorten(whole, maxLine, largest(0, maxMessage, func(end int) bool {
			return len(encode(Status{Message: shorten(whole, maxLine, end)}, now)) <= maxMessage
		}))
	}

	urgent := allowance{line: maxLine, tail: MaxSize}
	quiet := urgent
	for _, sub := range s.Substatus {
		if sub.urgent() {
			urgent.entries++
		} else {
			quiet.entries++
		}
	}
	var data []byte
	for _, stage := range []struct {
		amount *int
		floor  int
	}{
		{&quiet.tail, 0},
		{&urgent.tail, urgentTails / max(urgent.entries, 1)},
		{&quiet.entries, 0},
		{&urgent.tail, 0},
		{&urgent.line, 0},
		{&urgent.entries, 0}, // only when their names alone do not fit
	} {
		fits := func(amount int) bool {
			*stage.amount = amount
			data = encode(s.within(urgent, quiet), now)
			return len(data) <= MaxSize
		}
		ceiling := *stage.amount
		if fits(stage.floor) {
			fits(largest(stage.floor, ceiling, fits))
			break
		}
	}
	return data
}

// largest returns the highest number up to ceiling that fits. The floor is known to.
func largest(floor, ceiling int, fits func(int) bool) int {
	return floor + sort.Search(ceiling-floor, func(i int) bool { return !fits(floor + i + 1) })
}

// urgent reports whether the work has gone wrong or is going on.
func (s Substatus) urgent() bool {
	waiting := s.State == Transitioning && strings.HasPrefix(s.Message, Pending)
	return s.State != Success && !waiting
}

// within cuts the substatus list down, and ends it with a count of what was left out.
func (s Status) within(urgent, quiet allowance) Status {
	all := s.Substatus
	s.Substatus = nil
	omitted := map[State]int{}
	for _, sub := range all {
		allowed := &quiet
		if sub.urgent() {
			allowed = &urgent
		}
		if allowed.entries == 0 {
			omitted[sub.State]++
			continue
		}
		allowed.entries--
		sub.Name, sub.Message = text.Head(sub.Name, maxName), shorten(sub.Message, allowed.line, allowed.tail)
		s.Substatus = append(s.Substatus, sub)
	}
	if more := len(all) - len(s.Substatus); more > 0 {
		summary := Substatus{Name: fmt.Sprintf("%d more", more)}
		var counts []string
		for _, state := range []State{Success, Transitioning, Warning, Error} {
			if omitted[state] > 0 {
				summary.State = state // the worst comes last
				counts = append(counts, fmt.Sprintf("%d %s", omitted[state], state))
			}
		}
		summary.Message = summary.Name + " did not fit in the status: " + strings.Join(counts, ", ")
		s.Substatus = append(s.Substatus, summary)
	}
	return s
}

// shorten keeps at most line bytes of a message's first line and end bytes of its end.
func shorten(message string, line, end int) string {
	first, _, _ := strings.Cut(message, "\n")
	first = text.Head(first, line)
	switch {
	case end == 0:
		return first
	case len(message) <= len(first)+len("\n")+end:
		return message
	}
	return first + "\n" + text.Tail(message, end)
}
