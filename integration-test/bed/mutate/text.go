package mutate

import (
	"strings"

	"pgregory.net/rapid"
)

// Text generates, for a property test, text that is never empty, and is full of what means something in a URL or an HTTP message.
func Text() *rapid.Generator[string] {
	marks := rapid.SampledFrom([]string{
		"\r\nX-Added: 1", "\r\n\r\n", "\n", "\x00", " HTTP/1.1", " ", "?", "#", "&", "=", ";", ":", "@", "+", `"`, `\`, "/", "%", "%2F", "%0d%0a", "é",
	})
	return rapid.Map(rapid.SliceOfN(rapid.OneOf(marks, rapid.StringN(1, 4, -1)), 1, 5), func(parts []string) string { return strings.Join(parts, "") })
}
