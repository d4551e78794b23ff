package fetch

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/retry"
)

func TestPeekUsesAFilesCredentialWhateverIsTrusted(t *testing.T) {
	for name, c := range map[string]struct {
		path, scheme string
		key, web     bool
	}{
		"an identity": {path: "acct/c/a", scheme: "Bearer"},
		"a SAS":       {path: "acct/c/a" + someSAS},
		"a key":       {path: "acct/c/a", scheme: "SharedKey", key: true},
		"not a blob":  {path: "acct/c/a", web: true},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.settings.TrustedSources = []string{"https://elsewhere.test/"}
			s := b.blobs
			if c.web {
				s = b.web
			}
			if c.key {
				b.useKey()
			}
			got, why := b.fetcher().Peek(t.Context(), s.file(c.path).URI, 4)
			if why != nil || string(got.Body) != "hell" || got.ETag != etagOf("hello") {
				t.Fatalf("got %+v, %v", got, why)
			}
			if scheme, _, _ := strings.Cut(s.sent("Authorization")[0], " "); scheme != c.scheme {
				t.Errorf("it was authorized by %q", scheme)
			}
		})
	}
}

func TestPeekTriesOnceAndPassesOnTheServersPause(t *testing.T) {
	eachServer(t, func(b *bed, s *server) {
		s.answer(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(http.StatusTooManyRequests)
		})
		_, err := b.fetcher().Peek(b.Context(), s.file("c/a"+someSAS).URI, 4)
		obstacle, ok := errors.AsType[*retry.Obstacle](err)
		if !ok || obstacle.Wait != 7*time.Second || len(s.seen()) != 1 {
			b.Fatalf("got %#v after %d requests", err, len(s.seen()))
		}
		b.wantNoSecret(obstacle.Failure)
	})
}

func TestPeekFollowsNoRedirectEvenToATrustedSource(t *testing.T) {
	eachServer(t, func(b *bed, s *server) {
		s.answer(http.RedirectHandler("/c/b", http.StatusFound).ServeHTTP, content("hello"))
		if _, why := b.fetcher().Peek(b.Context(), s.file("c/a").URI, 4); why == nil || len(s.seen()) != 1 {
			b.Fatalf("got %v after %d requests", why, len(s.seen()))
		}
	})
}
