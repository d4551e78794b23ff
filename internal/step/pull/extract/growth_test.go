package extract_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/growth"
	"github.com/afterboot/afterboot/internal/step/pull/extract"
)

func TestAnEntryPastTheLimitIsRefusedUnread(t *testing.T) {
	var layer bytes.Buffer
	check(tar.NewWriter(&layer).WriteHeader(&tar.Header{Name: "a", Size: 1 << 40}))
	if _, err := open(t, layer.Bytes()); !errors.Is(err, extract.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

// linkings are words for archive that lead out of the folder bin, with # for the number of the copy.
var linkings = map[string]string{
	"symbolic links":       "lib/#=x alt/#->/lib/# bin/#->/alt/# ",
	"hard links":           "lib/#=x bin/#=>lib/# ",
	"hard links in a ring": "lib/b=>lib/a lib/a=>lib/b bin/#=>lib/a ",
}

func selectLinks(t testing.TB, words string, count int) func() {
	var layer strings.Builder
	for i := range count {
		layer.WriteString(strings.ReplaceAll(words, "#", fmt.Sprint(i)))
	}
	data := archive("lib/a=x " + layer.String())
	return func() {
		if selection := must(must(open(t, data)).Select(t.Context(), "/bin", "/out")); len(selection.LeftOut) > 0 {
			t.Errorf("it left out %q", selection.LeftOut)
		}
	}
}

func TestCostGrowsNoFasterThanTheLinks(t *testing.T) {
	for name, words := range linkings {
		t.Run(name, func(t *testing.T) {
			growth.Linear(t, 40, func(count int) func() { return selectLinks(t, words, count) })
		})
	}
}

func BenchmarkSelectLinks(b *testing.B) {
	for _, count := range []int{100, 1000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			work := selectLinks(b, linkings["symbolic links"], count)
			for b.Loop() {
				work()
			}
		})
	}
}
