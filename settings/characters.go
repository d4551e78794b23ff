package settings

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/afterboot/afterboot/internal/lazy"
)

// unseenNames are characters that come along with a value from a file, a command or a web page, and cannot be seen in it.
var unseenNames = map[rune]string{
	'\n':     "a line break",
	'\r':     "a carriage return",
	'\t':     "a tab",
	'\u00A0': "a no-break space",
	'\u200B': "a zero-width space",
	'\u200E': "a left-to-right mark",
	'\u202A': "a left-to-right mark",
	'\uFEFF': "a byte order mark",
}

// unseenIn names a character that cannot be seen in a value, and says where it is. It returns "" if there is none.
func unseenIn(value string) string {
	for i, c := range value {
		atStart := i == 0
		atEnd := i+utf8.RuneLen(c) == len(value) || value[i:] == "\r\n"
		name := unseenNames[c]
		switch {
		case name != "":
		case unicode.IsControl(c):
			name = "a control character"
		case c == ' ' && (atStart || atEnd):
			name = "a space"
		default:
			continue
		}
		switch {
		case atStart:
			return "starts with " + name + "; remove it"
		case atEnd:
			return "ends with " + name + "; remove it"
		}
		return "has " + name + " in it; remove it"
	}
	return ""
}

// failForm reports a value that lacks its form. If it looks right, the message names the character at fault instead.
func (p place) failForm(value, format string, args ...any) {
	if unseen := unseenIn(value); unseen != "" {
		p.fail("%s", unseen)
		return
	}
	p.fail(format, args...)
}

// checkForm reports a value that is given, and does not match the pattern that form puts into words.
func (p place) checkForm(value string, pattern lazy.Regexp, form string) {
	if value != "" && !pattern.MatchString(value) {
		p.failForm(value, "must be %s", form)
	}
}

func hasControl(text string) bool { return strings.ContainsFunc(text, unicode.IsControl) }
