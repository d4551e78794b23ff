package extract_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/internal/step/pull/extract"
)

// writable matches words that archive can turn into entries.
var writable = regexp.MustCompile(`^([\w./-]*[\w.]((->|=>|=)[\w./]*|/|\|)?)$`)

// FuzzLayers wants nothing to be written or to point outside the destination, and the same files from
// an image that has been looked at so often that it is held whole.
func FuzzLayers(f *testing.F) {
	mutate.Add(f, 40, "d/a=1 d/l->a d/m->../e/b e/b=2 d/h=>e/b ; e/b=3 d/.wh.a d/up->../..", "e/a=1 e/b=>e/a d/c=>e/b d/p| ; d/.wh..wh..opq d/c=>e/b ../d/x=4 d/r->/")
	f.Fuzz(func(t *testing.T, words []byte) {
		var layers [][]byte
		for layer := range strings.SplitSeq(string(words), ";") {
			var kept []string
			for word := range strings.FieldsSeq(layer) {
				if writable.MatchString(word) {
					kept = append(kept, word)
				}
			}
			layers = append(layers, archive(strings.Join(kept, " ")))
		}
		if len(layers) > 8 {
			t.Skip("more layers only take longer")
		}
		fresh, held := copyOut(t, layers, 0), copyOut(t, layers, 33)
		if fresh != held {
			t.Errorf("it gives %q, and when held whole %q", fresh, held)
		}
		for word := range strings.FieldsSeq(fresh) {
			name, target, isLink := strings.Cut(word, "->")
			if word != "refused" && !strings.HasPrefix(word, "out") || isLink && (filepath.IsAbs(target) || !strings.HasPrefix(filepath.Join(name, "..", target)+"/", "out/")) {
				t.Errorf("%s is or leads outside", word)
			}
		}
	})
}

// copyOut describes what comes of copying /d to out, after so many other looks at the image.
func copyOut(t *testing.T, layers [][]byte, looks int) string {
	image, err := open(t, layers...)
	if errors.Is(err, extract.ErrTooLarge) {
		return "refused"
	}
	check(err)
	for i := range looks {
		_, _ = image.Select(t.Context(), fmt.Sprint("/absent", i), "/nowhere") // only the look counts
	}
	var batch extract.Batch
	defer batch.Close()
	dir := t.TempDir()
	selection, err := image.Select(t.Context(), "/d", filepath.Join(dir, "out"))
	if err != nil || batch.Stage(t.Context(), image, []*extract.Selection{selection}) != nil || batch.Commit() != nil {
		return "refused"
	}
	return describe(dir)
}
