package fetch

import (
	"strings"
	"testing"

	"github.com/afterboot/afterboot/settings"
)

func TestOnlyAPageThatIsNotNamedAsOneGetsAHint(t *testing.T) {
	for _, c := range []struct{ path, text, hint string }{
		{"o/r/blob/main/a.sh", "\n\n\n<!DOCTYPE html>\n<html>", "write /raw/ in its place"},
		{"a.sh", "\uFEFF<html><body>Sign in", "The download a.sh is a web page. Use a URL"},
		{"index.HTML", "<!DOCTYPE html>", ""},
		{"a.sh", "#!/bin/sh\necho '<html>'", ""},
		{"conf.xml", "<!-- the settings --><a/>", ""},
		{"a.xml", `<?xml version="1.0"?><a/>`, ""},
	} {
		b := newBed(t)
		b.web.answer(content(c.text))
		file := b.web.file(c.path)
		b.wantContent(file, c.text)
		got := b.fetcher().WebPageHint([]settings.File{file}, []string{digestOf(c.text)})
		if !strings.Contains(got, c.hint) || (got == "") != (c.hint == "") {
			t.Errorf("%s: got %q, want %q", c.path, got, c.hint)
		}
	}
}
