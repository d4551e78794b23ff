package document

import (
	"strings"
	"unicode/utf8"

	"github.com/afterboot/afterboot/internal/lazy"
)

// Text that was copied from a web page or a word processor looks right, so a message must name what is wrong with it.
const (
	curlyQuotes = "“”„‘’"
	// unseen are a no-break space, a zero-width space and a byte order mark in the middle of a file.
	unseen = "\u00A0\u200B\uFEFF"

	hintCurly  = "it has typographic quotes; use straight ones"
	hintUnseen = "it has a no-break or zero-width space; use plain spaces"
)

// yamlSlips are what breaks a line of YAML, in ways that the parser's complaint does not tell.
var yamlSlips = []struct {
	pattern lazy.Regexp
	hint    string
}{
	{lazy.Compile("^```"), "it has a Markdown code fence; remove that line"},
	{lazy.Compile(`^ *(- +)?(-|[\w.-]+:)? *[` + unseen + `]`), hintUnseen},
	{lazy.Compile(`^ *(- +)?([\w.-]+: +)?[` + curlyQuotes + `]`), hintCurly},
}

// slipIn returns a hint for a line of YAML, or "".
func slipIn(line string) string {
	for _, slip := range yamlSlips {
		if slip.pattern.MatchString(line) {
			return slip.hint
		}
	}
	return ""
}

// misleading matches an unquoted key or value that is valid YAML, but not what it looks like.
var misleading = lazy.Compile(`^(-|[\w.-]+:)?[` + unseen + `]|(?s)^[` + curlyQuotes + `].*[` + curlyQuotes + `]$`)

// jsonHint says what is wrong with the text at which the parser stopped, or returns "".
func jsonHint(rest, complaint string) string {
	opensWith := func(set string) bool { return strings.TrimLeft(rest, set) != rest }
	switch isLiteral := strings.Contains(complaint, ": invalid literal: "); {
	case opensWith(curlyQuotes):
		return hintCurly
	case opensWith(unseen):
		return hintUnseen
	case opensWith("'"):
		return "text takes double quotes"
	case opensWith("#"):
		return "a comment starts with //"
	case isLiteral && opensWith(`"`):
		return `within quotes, write a line break as \n, a tab as \t and a backslash as \\`
	case isLiteral:
		return "what is not true, false, null or a plain number needs double quotes"
	case opensWith(`"{[`):
		return "a comma or a colon is missing, or a quote within text lacks its backslash"
	}
	return ""
}

// isASCII spares most values the patterns above, which are slow on a long one.
func isASCII(text string) bool { return utf8.RuneCountInString(text) == len(text) }
