package fetch

import (
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/internal/trust"
	"github.com/afterboot/afterboot/settings"
)

// FuzzTitle wants no title in an artifact to name a place outside the step's folder.
func FuzzTitle(f *testing.F) {
	mutate.Add(f, 300, "bin/tool", "a/../../b", "/etc/a", `a\..\b`, "a.txt:stream", "NUL")
	f.Fuzz(func(t *testing.T, title []byte) {
		for _, system := range []settings.OS{settings.OS(runtime.GOOS), settings.Windows} { // what suits Windows suits any system
			files, _ := pick(system, settings.File{}, trust.Image{Repository: "a"}, []Layer{{Title: string(title)}})
			for _, file := range files {
				place := filepath.Join("step", file.Name)
				if !strings.HasPrefix(place, "step"+string(os.PathSeparator)) || !filepath.IsLocal(file.Name) ||
					system == settings.Windows && strings.ContainsAny(file.Name, `\:`) {
					t.Errorf("for %s it goes to %q", system, place)
				}
			}
		}
	})
}

func TestABlobsNameAndQueryReachTheServerAsTheyWereMeant(t *testing.T) {
	text := rapid.StringOfN(rapid.SampledFrom([]rune("aé %+&=?#;:@'\"\\$\r\n{}")), 1, 6, -1)
	eachServer(t, func(b *bed, s *server) {
		for seed := range 25 {
			name, value := text.Example(seed), text.Example(seed+100)
			b.wantContent(settings.File{URI: s.URL + "/c/" + url.PathEscape(name) + "?v=" + url.QueryEscape(value), Name: "a"}, "hello")
			seen := s.seen()
			if got := seen[len(seen)-1].URL; got.Path != "/c/"+name || got.Query().Get("v") != value {
				b.Errorf("%q with %q arrives as %s", name, value, got)
			}
		}
		// As a person pastes it.
		b.wantContent(settings.File{URI: s.URL + "/c/my é.sh?v=a b", Name: "a"}, "hello")
	})
}
