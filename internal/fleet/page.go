package fleet

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

const width = 80

// page is text for a terminal. Whoever can write a blob chooses what is on it, so all is made printable.
type page struct{ strings.Builder }

func (p *page) gap() { p.WriteString("\n") }

// line is for what must not be broken, such as a path.
func (p *page) line(text string) { p.WriteString(strings.TrimRight(printable(text), " ") + "\n") }

// paragraph starts with lead, and goes on below the end of that.
func (p *page) paragraph(lead, text string) {
	indent := strings.Repeat(" ", columns(lead))
	for _, line := range wrap(printable(text), width-len(indent)) {
		p.line(lead + line)
		lead = indent
	}
}

// wrap breaks text at spaces. A word that is too long has a line to itself.
func wrap(text string, room int) (lines []string) {
	words := strings.Split(text, " ")
	line := words[0]
	for _, word := range words[1:] {
		if columns(line)+1+columns(word) > room {
			lines = append(lines, line)
			line = word
		} else {
			line += " " + word
		}
	}
	return append(lines, line)
}

func columns(text string) int { return utf8.RuneCountInString(text) }

// printable writes each character that is not for the eye as its escape, such as \x1b.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToGraphic(r), "'"))
		}
	}
	return safe.String()
}

func number(n int) string { return humanize.Comma(int64(n)) }

// counted is "1 machine" or "1,200 machines".
func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// sentence gives a clause its capital and its full stop.
func sentence(clause string) string {
	first, size := utf8.DecodeRuneInString(clause)
	return string(unicode.ToUpper(first)) + withStop(clause[size:])
}

func withStop(clause string) string {
	if strings.HasSuffix(clause, ".") || strings.HasSuffix(clause, "?") {
		return clause
	}
	return clause + "."
}
