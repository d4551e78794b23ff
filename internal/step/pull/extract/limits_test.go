package extract

import (
	"archive/tar"
	"errors"
	"strings"
	"testing"
)

func TestEachLimitHoldsExactly(t *testing.T) {
	for cause, c := range map[string]struct {
		used       expansion
		last, past tar.Header
	}{
		"more than 256 GiB":           {expansion{Bytes: maxBytes - 5}, tar.Header{Size: 5}, tar.Header{Size: 1}},
		"more than 2,000,000 entries": {expansion{Entries: maxEntries - 1}, tar.Header{}, tar.Header{}},
		"more than 512 MiB":           {expansion{Names: maxNames - 2}, tar.Header{Name: "a", Linkname: "b"}, tar.Header{Name: "a"}},
		"more than 4095 bytes":        {expansion{}, tar.Header{Linkname: strings.Repeat("a", 4095)}, tar.Header{Linkname: strings.Repeat("a", 4096)}},
		"128 folders":                 {expansion{}, tar.Header{Name: strings.Repeat("d/", 128) + "a"}, tar.Header{Name: strings.Repeat("d/", 129) + "a"}},
	} {
		if err := c.used.add(&c.last); err != nil {
			t.Errorf("%s: at the limit, %v", cause, err)
		}
		if err := c.used.add(&c.past); !errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: past the limit, %v", cause, err)
		}
	}
}
