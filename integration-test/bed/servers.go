//go:build integration

package bed

import (
	"net/http"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/https"
	"github.com/afterboot/afterboot/internal/sim"
)

// ServeHTTPS serves on loopback until the test ends, under a new authority.
func ServeHTTPS(t *testing.T, handler http.Handler) (origin string, authority *sim.Authority) {
	authority, err := sim.NewAuthority()
	Must(t, err)
	server, err := https.Serve(authority, handler)
	Must(t, err)
	t.Cleanup(server.Close)
	return server.URL, authority
}
