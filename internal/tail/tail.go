// Package tail shortens output to its end, and marks the cut.
package tail

import (
	"strings"
	"unicode/utf8"
)

// Mark is the line that stands for what was left out.
const Mark = "[earlier output left out]\n"

// midLine comes before the end of a line that is too long to show whole.
const midLine = "..."

// Cut returns Mark and the last lines of text, in at most size bytes. Text may itself start in mid-line.
// Only if whole lines would waste more than half of the room does it start within a line.
func Cut(text string, size int) string {
	room := size - len(Mark) - len(midLine)
	if room <= 0 { // not even for the mark
		return midLine[:min(size, len(midLine))]
	}
	end := text[max(0, len(text)-room):]
	partial, lines, _ := strings.Cut(end, "\n")
	if lines != "" && len(partial) <= room/2 {
		return Mark + lines
	}
	for range utf8.UTFMax - 1 {
		if end != "" && !utf8.RuneStart(end[0]) {
			end = end[1:]
		}
	}
	return Mark + midLine + end
}
