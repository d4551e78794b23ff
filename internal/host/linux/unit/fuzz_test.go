package unit

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
)

// FuzzWords wants any word to come back from its quoted form, and a line without quotes to split at its spaces.
func FuzzWords(f *testing.F) {
	mutate.Add(f, 300, `/usr/bin/kubelet --a="b c" 'd\'' $E ${F}`, "a  b\tc")
	f.Fuzz(func(t *testing.T, data []byte) {
		line := string(data)
		if !utf8.ValidString(line) {
			t.Skip("systemd ignores such a line")
		}
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(line) + `"`
		if got, ok := words(quoted + " " + quoted); !ok || !slices.Equal(got, []string{line, line}) {
			t.Errorf("%s twice gives %q, %v", quoted, got, ok)
		}
		if got, ok := words(line); !strings.ContainsAny(line, `"'\`) && (!ok || !slices.Equal(got, strings.Fields(line))) {
			t.Errorf("got %q, %v", got, ok)
		}
	})
}
