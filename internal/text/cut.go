package text

import (
	"strings"
	"unicode/utf8"
)

// Head returns at most n bytes from the start of a text, without splitting a character.
func Head(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.ToValidUTF8(text[:n], "")
}

// CutMark is the line that stands for what was left out.
const CutMark = "[earlier output left out]\n"

// midLine comes before the end of a line that is too long to show whole.
const midLine = "..."

// Tail returns CutMark and the last lines of text, in at most size bytes. Text may itself start in mid-line.
// Only if whole lines would waste more than half of the room does it start within a line.
func Tail(text string, size int) string {
	room := size - len(CutMark) - len(midLine)
	if room <= 0 { // not even for the mark
		return midLine[:min(size, len(midLine))]
	}
	end := text[max(0, len(text)-room):]
	partial, lines, _ := strings.Cut(end, "\n")
	if lines != "" && len(partial) <= room/2 {
		return CutMark + lines
	}
	for range utf8.UTFMax - 1 {
		if end != "" && !utf8.RuneStart(end[0]) {
			end = end[1:]
		}
	}
	return CutMark + midLine + end
}
