package tail

import (
	"strings"
	"testing"
)

func TestACutIsMarkedAndStartsAtALineOrACharacter(t *testing.T) {
	size := len(Mark) + len(midLine) + 11
	for text, want := range map[string]string{
		"first line\nsecond\nthird\n":  Mark + "third\n",
		"one line that is too long\n":  Mark + "...s too long\n",
		"a line that is too long\nb\n": Mark + "...too long\nb\n",
		strings.Repeat("é", 20):        Mark + "...ééééé",
	} {
		if got := Cut(text, size); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
