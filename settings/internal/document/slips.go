package document

import (
	"unicode/utf8"

	"github.com/afterboot/afterboot/internal/lazy"
)

// Text that was copied from a web page or a word processor looks right, so a message must name what is wrong with it.
const (
	curlyQuotes = "“”„‘’"
	// unseen are a no-break space, a zero-width space and a byte order mark in the middle of a file.
	unseen = "\u00A0\u200B\uFEFF"

	hintCurly  = "it has typographic quotes; use straight ones"
	hintBraces = "YAML takes {{ for an object; put quotes around the whole value"
	hintUnseen = "it has a no-break or zero-width space; use plain spaces"
)

// Slip is a mistake that a pattern finds, and a hint on it that quotes nothing.
type Slip struct {
	Pattern lazy.Regexp
	Hint    string
}

// NewSlip takes a regular expression that must be valid.
func NewSlip(pattern, hint string) Slip { return Slip{lazy.Compile(pattern), hint} }

// HintFor returns a colon and the hint on the first of these slips that text has, or "".
func HintFor(text string, slips []Slip) string {
	for _, slip := range slips {
		if slip.Pattern.MatchString(text) {
			return ": " + slip.Hint
		}
	}
	return ""
}

// yamlSlips are what breaks a line of YAML, in ways that the parser's complaint does not tell.
var yamlSlips = []Slip{
	NewSlip("^```", "it has a Markdown code fence; remove that line"),
	NewSlip(`^ *(- +)?(-|[\w.-]+:)? *[`+unseen+`]`, hintUnseen),
	NewSlip(`^ *(- +)?([\w.-]+: +)?[`+curlyQuotes+`]`, hintCurly),
	NewSlip(`^ *(- +)?([\w./-]+: +)?[\[{][^"']*\{\{`, hintBraces),
}

// startsWithBraces matches a line whose value goes on after {{ }}. The parser blames the first line of the object around it.
var startsWithBraces = lazy.Compile(`^ *(- +)?([\w./-]+: +|- +)\{\{[^}]*\}\} *[^\s#]`)

// yamlComplaints put the parser's complaints, some of which quote the text, into words that cannot.
var yamlComplaints = []Slip{
	NewSlip("unknown anchor", "an alias has no anchor; quote a value that starts with *"),
	NewSlip("mapping values are not allowed", `check the indentation, and quote a value that holds ": "`),
	NewSlip("cannot start any token", "indent with spaces, not tabs, and quote a value that starts with a symbol"),
	NewSlip("tab character", "indent with spaces, not tabs"),
	NewSlip("control characters", "it holds a control character"),
	NewSlip("unexpected end of stream", "a quote is not closed"),
	NewSlip("unknown escape|expected hexdecimal|invalid Unicode character escape", "use single quotes around a value that holds a backslash"),
	NewSlip("did not find expected", "check the indentation, quotes and brackets from there on"),
	NewSlip("could not find expected ':'", "a key has no colon"),
}

// jsonComplaints do the same for JSON's parser, which quotes the character or the word at which it stopped.
var jsonComplaints = []Slip{
	NewSlip(`^invalid character '[`+curlyQuotes+`]`, hintCurly),
	NewSlip(`^invalid character '\\u(00a0|200b|feff)`, hintUnseen),
	NewSlip(`^invalid character '\\?''`, "text takes double quotes"),
	NewSlip(`^invalid character '#`, "a comment starts with //"),
	NewSlip(`^invalid character '["{\[]`, "a comma or a colon is missing, or a quote within text lacks its backslash"),
	NewSlip(`^invalid literal: "`, `within quotes, write a line break as \n, a tab as \t and a backslash as \\`),
	NewSlip(`^invalid literal: `, "what is not true, false, null or a plain number needs double quotes"),
}

// misleading matches an unquoted key or value that is valid YAML, but not what it looks like.
var misleading = lazy.Compile(`^(-|[\w.-]+:)?[` + unseen + `]|(?s)^[` + curlyQuotes + `].*[` + curlyQuotes + `]$`)

// isASCII spares most values the patterns above, which are slow on a long one.
func isASCII(text string) bool { return utf8.RuneCountInString(text) == len(text) }
