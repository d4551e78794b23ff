//go:build integration

package steps

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"regexp"
	"strconv"
	"strings"
)

// recoverable reports whether someone who reads text can get a secret back, or six bytes of it in a row.
// It undoes up to three layers of encoding, in every order, and shares no code with the redactor.
func recoverable(secret, text string) bool {
	const layers, enough = 3, 6
	width := min(enough, len(secret))
	seen := map[string]bool{text: true}
	for layer, views := 0, []string{text}; len(views) > 0; layer++ {
		var next []string
		for _, view := range views {
			for at := 0; at+width <= len(secret); at++ {
				if strings.Contains(view, secret[at:at+width]) {
					return true
				}
			}
			if layer == layers {
				continue
			}
			for _, decode := range decoders {
				if decoded := decode(view); !seen[decoded] {
					seen[decoded] = true
					next = append(next, decoded)
				}
			}
		}
		views = next
	}
	return false
}

var decoders = []func(string) string{
	undoPercents,
	func(text string) string { return undoPercents(strings.ReplaceAll(text, "+", " ")) },
	undoBackslashes,
	strings.NewReplacer(`'\''`, `'`, `'"'"'`, `'`, `""`, `"`).Replace,
	html.UnescapeString,
	undoBase64,
	undoHex,
	func(text string) string { return traceBreak.ReplaceAllString(text, "") },
}

var (
	percentEscape   = regexp.MustCompile(`%[[:xdigit:]]{2}`)
	backslashEscape = regexp.MustCompile(`(?:\\u[[:xdigit:]]{4})+|\\U[[:xdigit:]]{8}|\\x[[:xdigit:]]{2}|\\[0-3][0-7]{2}|\\.`)
	base64Run       = regexp.MustCompile(`[A-Za-z0-9+/]{4,}`)
	traceBreak      = regexp.MustCompile(`\n[[:xdigit:]]{4}: `)
	hexRun          = regexp.MustCompile(`[[:xdigit:]]{8,}`)
)

func undoPercents(text string) string {
	return percentEscape.ReplaceAllStringFunc(text, func(escape string) string {
		decoded, _ := hex.DecodeString(escape[1:])
		return string(decoded)
	})
}

func undoBackslashes(text string) string {
	return backslashEscape.ReplaceAllStringFunc(text, func(escape string) string {
		var decoded string
		if json.Unmarshal([]byte(`"`+escape+`"`), &decoded) == nil {
			return decoded
		}
		if decoded, err := strconv.Unquote(`"` + escape + `"`); err == nil {
			return decoded
		}
		return escape[1:]
	})
}

// undoBase64 decodes whatever could be base64, from each of the four places where a group may start.
func undoBase64(text string) string {
	var decoded []byte
	unwrapped := strings.NewReplacer("\r", "", "\n", "", " ", "", "-", "+", "_", "/").Replace(text)
	for _, run := range base64Run.FindAllString(unwrapped, -1) {
		for start := range 4 {
			decoded, _ = base64.RawStdEncoding.AppendDecode(decoded, []byte(run[start:])) // what comes before an error counts
		}
	}
	return string(decoded)
}

func undoHex(text string) string {
	var decoded []byte
	for _, run := range hexRun.FindAllString(strings.ReplaceAll(text, "\n", ""), -1) {
		for start := range 2 {
			decoded, _ = hex.AppendDecode(decoded, []byte(run[start:]))
		}
	}
	return string(decoded)
}
