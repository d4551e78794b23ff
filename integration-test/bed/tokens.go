//go:build integration

package bed

import (
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/sim"
)

// WantTokens checks that storage tokens were asked for with this identity alone, or none at all if it is nil.
func WantTokens(t *testing.T, metadata *sim.Metadata, identity *sim.Identity) {
	t.Helper()
	requests := metadata.Requests()
	if (len(requests) > 0) != (identity != nil) {
		t.Fatalf("%d tokens were asked for, with the identity %+v", len(requests), identity)
	}
	for _, request := range requests {
		if request.Asked != *identity || strings.TrimSuffix(request.Resource, "/") != "https://storage.azure.com" {
			t.Errorf("a token for %s was asked for as %+v, want storage as %+v", request.Resource, request.Asked, *identity)
		}
	}
}
