package redact

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"golang.org/x/text/encoding/charmap"
)

// The shortest encoded forms that are looked for. Shorter ones would be found in any text.
const (
	minBase64 = 3
	minHex    = 8
)

// forms returns the needles for one secret. Escapes are not among them, as the search reads those.
func forms(secret string) []string {
	trimmed := strings.TrimSpace(secret)
	if trimmed == "" {
		return nil
	}
	oneLine := strings.Join(strings.Fields(trimmed), " ") // as `echo $SECRET` prints it
	texts := append(parts(trimmed), trimmed, oneLine, inJSON(trimmed))
	slices.Sort(texts)
	texts = slices.Compact(texts)

	all := slices.Clone(texts)
	for _, text := range slices.Concat(texts, inURL(trimmed)) {
		all = append(all, inBase64(text)...)
	}
	for _, text := range texts {
		all = append(all, onWindows(text)...)
	}
	if digits := hex.EncodeToString([]byte(trimmed)); len(digits) >= minHex {
		all = append(all, digits, strings.ToUpper(digits))
	}
	// A line of base64(1) may be printed without its neighbours.
	const lineWidth = 76
	for line := range slices.Chunk([]byte(base64.RawStdEncoding.EncodeToString([]byte(secret))), lineWidth) {
		if len(line) >= MinPart {
			all = append(all, string(line))
		}
	}
	return all
}

// parts returns a secret's long lines, and the long stretches between its quotes, which may be printed alone.
func parts(secret string) []string {
	divides := func(r rune) bool {
		return r > unicode.MaxASCII || unicode.IsControl(r) || strings.ContainsRune(quoting+"`", r)
	}
	var long []string
	for _, part := range append(strings.Split(secret, "\n"), strings.FieldsFunc(secret, divides)...) {
		part = strings.TrimSpace(part)
		if len(part) >= MinPart {
			long = append(long, part)
		}
	}
	return long
}

// codePages are those in which programs print on a Western installation of Windows, unless they are told otherwise.
var codePages = []*charmap.Charmap{charmap.CodePage437, charmap.CodePage850, charmap.Windows1252}

// onWindows returns a text in UTF-16, also in base64 and with its zero bytes dropped, and in the code pages.
func onWindows(text string) []string {
	var wide []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	// Without the last zero byte, ASCII is found in the other order of bytes too.
	found := []string{strings.TrimSuffix(string(wide), "\x00"), strings.ReplaceAll(string(wide), "\x00", "")}
	if len(text) >= MinPart {
		found = append(found, inBase64(string(wide))...)
	}
	for _, page := range codePages {
		if narrow, err := page.NewEncoder().String(text); err == nil {
			found = append(found, narrow)
		}
	}
	return slices.DeleteFunc(found, func(form string) bool { return form == "" || form == text })
}

// inJSON is for a secret inside JSON that is then put in base64, where the search cannot read the escapes.
func inJSON(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always can be
	return quoted.String()[len(`"`) : quoted.Len()-len("\"\n")]
}

// inURL is, like inJSON, for a secret that is escaped and then put in base64.
func inURL(text string) []string {
	inForm := url.QueryEscape(text)
	if inForm == text {
		return nil
	}
	return []string{inForm, strings.ReplaceAll(inForm, "+", "%20")}
}

// inBase64 returns how text shows in base64, in both alphabets, whatever comes before and after it.
func inBase64(text string) []string {
	const byteBits, characterBits = 8, 6
	var found []string
	for before := range 3 {
		shifted := strings.Repeat("\x00", before) + text
		// The characters at either edge also hold bits of the neighbours.
		first := (before*byteBits + characterBits - 1) / characterBits
		last := len(shifted) * byteBits / characterBits
		for _, alphabet := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			atEnd := alphabet.EncodeToString([]byte(shifted))
			echoed := alphabet.EncodeToString([]byte(shifted + "\n"))
			found = append(found, atEnd[first:last], atEnd[first:], strings.TrimRight(atEnd[first:], "="), echoed[first:])
		}
	}
	return slices.DeleteFunc(found, func(form string) bool { return len(form) < minBase64 })
}
