package extract

import (
	"archive/tar"
	"errors"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/archive"
)

func TestEachLimitHoldsExactly(t *testing.T) {
	for cause, c := range map[string]struct {
		used       archive.Size
		last, past tar.Header
	}{
		"more than 256 GiB":           {archive.Size{Bytes: maxBytes - 5}, tar.Header{Size: 5}, tar.Header{Size: 1}},
		"more than 2,000,000 entries": {archive.Size{Entries: maxEntries - 1}, tar.Header{}, tar.Header{}},
		"more than 512 MiB":           {archive.Size{Names: maxNames - 2}, tar.Header{Name: "a", Linkname: "b"}, tar.Header{Name: "a"}},
		"more than 4095 bytes":        {archive.Size{}, tar.Header{Linkname: strings.Repeat("a", 4095)}, tar.Header{Linkname: strings.Repeat("a", 4096)}},
		"128 folders":                 {archive.Size{}, tar.Header{Name: strings.Repeat("d/", 128) + "a"}, tar.Header{Name: strings.Repeat("d/", 129) + "a"}},
	} {
		image := Image{used: c.used}
		if err := image.count(&c.last); err != nil {
			t.Errorf("%s: at the limit, %v", cause, err)
		}
		if err := image.count(&c.past); !errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: past the limit, %v", cause, err)
		}
	}
}
