package fetch

import (
	"errors"
	"flag"
	"net/url"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

func TestTextInAFilesURLStaysInItsPlaceInTheRequest(t *testing.T) {
	check(errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")))
	b := newBed(t)
	b.readOnly = true
	f := b.fetcher()
	rapid.Check(t, func(t *rapid.T) {
		name, password, written := mutate.Text().Draw(t, "name"), mutate.Text().Draw(t, "password"), mutate.Text().Draw(t, "query")
		u := must(url.Parse(b.web.URL))
		u.User, u.Path = url.UserPassword("me", password), "/a"+name+"z"
		before := len(b.web.seen())
		_, err := f.Read(t.Context(), settings.File{URI: u.String() + "?q=" + written, Name: "a"}, nil) // the query is as it was typed
		requests := b.web.seen()[before:]
		query, fragment, _ := strings.Cut(written, "#")
		if malformed := strings.ContainsFunc(query, unicode.IsControl) || strings.Contains(fragment, "%"); err != nil && malformed && len(requests) == 0 {
			return
		} else if err != nil || len(requests) != 1 {
			t.Fatalf("got %v after %d requests", err, len(requests))
		}
		r := requests[0]
		if _, got, _ := r.BasicAuth(); got != password || r.URL.Path != u.Path || r.URL.RawQuery != "q="+strings.ReplaceAll(query, " ", "%20") {
			t.Errorf("the server got %s with the password %q", r.URL, got)
		}
		if len(r.Header) != 2 || r.UserAgent() != web.UserAgent {
			t.Errorf("the headers are %v", r.Header)
		}
	})
}
