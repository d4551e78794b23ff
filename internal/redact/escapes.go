package redact

import (
	"bytes"
	"html"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// quoting are the characters that programs put into a text to quote it, as in '\” or \\\" or $'…'.
const quoting = `\'"$`

// isSpecial holds the bytes that may stand for something else, or for nothing.
var isSpecial = func() (set [256]bool) {
	for _, c := range []byte(quoting + "%&+ \t\r\n") {
		set[c] = true
	}
	return set
}()

// opensEscape reports whether an escape can start with these two bytes.
func opensEscape(first, second byte) bool {
	return (first == '\\' || first == '%' || first == '&') && (isAlphanumeric(second) || second == '#')
}

// reading is one thing that a stretch of text may stand for.
type reading struct {
	meaning string
	end     int // where the stretch ends
}

// decoder reads the escapes of URLs, JSON, HTML, shells and programming languages.
// It cannot know which of them wrote the text, so it gives every reading that fits.
type decoder struct {
	text []byte
	// ranOut is set when the text ends too soon to tell.
	ranOut bool
}

// peek returns the byte at a place, or 0 past the end.
func (d *decoder) peek(at int) byte {
	if at >= len(d.text) {
		d.ranOut = true
		return 0
	}
	return d.text[at]
}

// escapes appends the readings of an escape that starts at a place.
func (d *decoder) escapes(found []reading, at int) []reading {
	switch d.peek(at) {
	case '+':
		return append(found, reading{" ", at + 1})
	case '\\':
		return d.afterBackslash(found, at+1)
	case '%':
		return d.afterPercent(found, at+1)
	case '&':
		return d.entity(found, at)
	case '\n':
		if past := d.pastTraceBreak(at); past > at {
			return append(found, reading{"", past})
		}
	}
	return found
}

func (d *decoder) afterPercent(found []reading, at int) []reading {
	const deepest = 3 // a URL in a URL has %2522 for %22
	for range deepest {
		value, end, ok := d.percentDigits(at)
		if !ok {
			break
		}
		at = end
		found = append(found, reading{oneByte(value), at})
		if value == '\\' {
			return d.afterBackslash(found, at)
		}
		if value != '%' {
			break
		}
	}
	return found
}

// percentDigits reads the two digits after a %. A trace may break its line before either.
func (d *decoder) percentDigits(at int) (value rune, end int, ok bool) {
	for range 2 {
		at = d.pastTraceBreak(at)
		digit, isDigit := d.number(at, 1, 16)
		if !isDigit {
			return 0, 0, false
		}
		value = value*16 + digit
		at++
	}
	return value, at, true
}

func (d *decoder) afterBackslash(found []reading, at int) []reading {
	const letters, controls = "abeEfnrtv", "\a\b\x1b\x1b\f\n\r\t\v"
	letter := d.peek(at)
	if i := strings.IndexByte(letters, letter); i >= 0 {
		return append(found, reading{controls[i : i+1], at + 1})
	}
	switch letter {
	case 'x':
		if value, ok := d.number(at+1, 2, 16); ok { // a byte in C, and a character in Python
			return append(found, reading{oneByte(value), at + 3}, reading{string(value), at + 3})
		}
	case 'u':
		if value, end, ok := d.utf16Character(at + 1); ok {
			return append(found, reading{string(value), end})
		}
	case 'U':
		if value, ok := d.number(at+1, 8, 16); ok {
			return append(found, reading{string(value), at + 9})
		}
	default:
		if value, ok := d.number(at, 3, 8); ok {
			return append(found, reading{oneByte(value), at + 3})
		}
	}
	return found
}

// utf16Character reads the digits after \u, and the second \u of a surrogate pair.
func (d *decoder) utf16Character(at int) (value rune, end int, ok bool) {
	const digits = 4
	first, ok := d.number(at, digits, 16)
	end = at + digits
	if !ok || !utf16.IsSurrogate(first) {
		return first, end, ok
	}
	for range maxQuoting {
		if d.peek(end) == '\\' {
			end++
		} else if d.has(end, "%5C") || d.has(end, "%5c") {
			end += len("%5C")
		}
	}
	if d.peek(end) != 'u' {
		return 0, 0, false
	}
	second, ok := d.number(end+1, digits, 16)
	return utf16.DecodeRune(first, second), end + 1 + digits, ok
}

// entity reads what HTML and XML write, such as &amp; and &#39;.
func (d *decoder) entity(found []reading, at int) []reading {
	const longest = len("&#x10FFFF;")
	end := at + 1
	for end-at < longest && (isAlphanumeric(d.peek(end)) || d.peek(end) == '#') {
		end++
	}
	if d.peek(end) != ';' {
		return found
	}
	meaning := html.UnescapeString(string(d.text[at : end+1]))
	if utf8.RuneCountInString(meaning) != 1 {
		return found
	}
	return append(found, reading{meaning, end + 1})
}

func (d *decoder) has(at int, want string) bool {
	for i := range len(want) {
		if d.peek(at+i) != want[i] {
			return false
		}
	}
	return true
}

// number reads exactly so many digits, in either case.
func (d *decoder) number(at, digits, base int) (value rune, ok bool) {
	for i := range digits {
		digit := strings.IndexRune("0123456789abcdef"[:base], unicode.ToLower(rune(d.peek(at+i))))
		if digit < 0 {
			return 0, false
		}
		value = value*rune(base) + rune(digit)
	}
	return value, true
}

// wrapWidth is the least that a line of base64 or hexadecimal holds before a program breaks it.
const wrapWidth = 40

// followsEncodedLine reports whether white space at a place may be a break in base64 or hexadecimal.
// The end of any other line is taken as it is, so that ordinary lines are never held back.
func (d *decoder) followsEncodedLine(at int) bool {
	if at < wrapWidth {
		return false
	}
	for i := at - 1; i >= at-wrapWidth; i-- {
		if c := d.text[i]; !isAlphanumeric(c) && bytes.IndexByte([]byte(`+/-_\%`), c) < 0 {
			return false
		}
	}
	return true
}

func oneByte(value rune) string { return string([]byte{byte(value)}) }

func isAlphanumeric(c byte) bool {
	return ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z') || ('0' <= c && c <= '9')
}
