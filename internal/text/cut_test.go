package text

import (
	"strings"
	"testing"
)

func TestACutIsMarkedAndStartsAtALineOrACharacter(t *testing.T) {
	size := len(CutMark) + len(midLine) + 11
	for text, want := range map[string]string{
		"first line\nsecond\nthird\n":  CutMark + "third\n",
		"one line that is too long\n":  CutMark + "...s too long\n",
		"a line that is too long\nb\n": CutMark + "...too long\nb\n",
		strings.Repeat("é", 20):        CutMark + "...ééééé",
	} {
		if got := Tail(text, size); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
