//go:build integration

package bed

import (
	"strings"
	"testing"
)

// Headline returns the first line.
func Headline(message string) string {
	line, _, _ := strings.Cut(message, "\n")
	return line
}

// ContainsAll reports whether text has every phrase.
func ContainsAll(text string, phrases ...string) bool {
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			return false
		}
	}
	return true
}

// WantInOrder checks that the phrases follow each other, however the lines are broken.
func WantInOrder(t *testing.T, story string, phrases ...string) {
	t.Helper()
	rest := strings.Join(strings.Fields(story), " ")
	for _, phrase := range phrases {
		var found bool
		if _, rest, found = strings.Cut(rest, phrase); !found {
			t.Fatalf("want %q next in:\n%s", phrase, story)
		}
	}
}
