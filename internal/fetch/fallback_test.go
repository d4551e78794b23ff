package fetch

import (
	"net/http"
	"slices"
	"testing"

	"github.com/afterboot/afterboot/internal/failure"
)

// byCredential answers a request with a token in one way, and an anonymous one in another.
func byCredential(withToken, anonymous http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			anonymous(w, r)
		} else {
			withToken(w, r)
		}
	}
}

func TestALargePublicBlobTriesTheIdentityOnlyOnce(t *testing.T) {
	b := newBed(t)
	text := noise(1, 2*rangedSize)
	b.blobs.answer(byCredential(refuse(401, "InvalidAuthenticationInfo"), content(text)))
	b.wantContent(pinned(b.blobs.file("c/a"), text), text)
	sent := b.blobs.sent("Authorization")
	if len(sent) < 3 || slices.Contains(sent[1:], "Bearer "+someToken) || len(b.pauses) > 0 {
		t.Errorf("sent %q, and paused %v", sent, b.pauses)
	}
}

func TestWhenBothTriesFailBothCausesAreTold(t *testing.T) {
	b := newBed(t)
	b.blobs.answer(byCredential(refuse(401, "InvalidAuthenticationInfo"), refuse(404, "BlobNotFound")))
	b.wantRefusal(pinned(b.blobs.file("c/a"), "hello"), failure.AccessDenied, "same tenant", "Without credentials: ", "404 BlobNotFound")
}
