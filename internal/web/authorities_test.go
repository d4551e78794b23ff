package web_test

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

// serveUnder starts a server whose certificate is from the authority, and counts its connections.
func serveUnder(t *testing.T, authority *sim.Authority) (url string, connections *atomic.Int32) {
	connections = new(atomic.Int32)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must(authority.Issue("127.0.0.1"))}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL, connections
}

func TestAnAuthorityCountsForAsLongAsItsFileHoldsIt(t *testing.T) {
	authority, other := must(sim.NewAuthority()), must(sim.NewAuthority())
	removals := map[string]func(file string){
		"rewritten": func(file string) { check(os.WriteFile(file, other.PEM(), 0o600)) },
		"replaced": func(file string) {
			check(os.WriteFile(file+".new", other.PEM(), 0o600))
			check(os.Rename(file+".new", file))
		},
		"deleted": func(file string) { check(os.Remove(file)) },
	}
	for _, place := range []string{"bundle", "system folder", "SSL_CERT_FILE", "SSL_CERT_DIR", "caCertificates"} {
		for how, remove := range removals {
			t.Run(place+"/"+how, func(t *testing.T) {
				file := filepath.Join(t.TempDir(), "ca.pem")
				path := map[string]string{place: file}
				folder := map[string]string{place: filepath.Dir(file)}
				env := map[string]string{"SSL_CERT_FILE": path["SSL_CERT_FILE"], "SSL_CERT_DIR": folder["SSL_CERT_DIR"]}
				s := &settings.Settings{}
				refusal := "unknown authority"
				if place == "caCertificates" {
					s.CACertificates = []string{file}
					if how == "deleted" {
						refusal = "caCertificates[0] cannot be used"
					}
				}
				client := web.Outside(s, func(name string) string { return env[name] },
					func() (string, []string) { return path["bundle"], []string{folder["system folder"]} })
				defer client.Close()
				url, connections := serveUnder(t, authority)
				ask := func() error {
					_, err := client.Ask(t.Context(), web.Question{URL: url, Limit: 1})
					return err
				}

				for range 2 {
					check(os.WriteFile(file, authority.PEM(), 0o600))
					check(os.Chtimes(file, time.Time{}, time.Now().Add(-time.Second))) // steps are more than a tick of the clock apart
					if err := ask(); err != nil {
						t.Fatalf("with the authority installed: %v", err)
					}
					before := connections.Load()
					if err := ask(); err != nil || connections.Load() != before {
						t.Errorf("with nothing changed, the connection was not kept: %v", err)
					}
					remove(file)
					if err := ask(); err == nil || !strings.Contains(err.Error(), refusal) {
						t.Fatalf("with the authority removed: got %v, want %q", err, refusal)
					}
				}
			})
		}
	}
}
