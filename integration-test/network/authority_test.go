//go:build integration

package network

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/https"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
)

// approver starts a receiver that approves every wait in its reply, under an authority of its own.
func approver(t *testing.T) (url, authority string) {
	issuer, err := sim.NewAuthority()
	bed.Must(t, err)
	server, err := https.Serve(issuer, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var notification struct{ Data struct{ WaitID string } }
		if err := json.NewDecoder(r.Body).Decode(&notification); err != nil {
			t.Error(err)
		}
		fmt.Fprintf(w, `{"result": "success", "waitId": %q}`, notification.Data.WaitID)
	}))
	bed.Must(t, err)
	t.Cleanup(server.Close)
	return server.URL, string(issuer.PEM())
}

func TestAnAuthorityThatAStepInstallsCountsForTheNextNotification(t *testing.T) {
	t.Parallel()
	const bundle = "/etc/ssl/certs/ca-certificates.crt" // the guest's own
	first, known := approver(t)
	second, private := approver(t)
	g := nspawn.BootVM(t)
	g.WriteFile(bundle, known)
	g.WriteFile("/probe/private.pem", private)
	g.Enable(bed.Settings{Public: fmt.Sprintf(`steps:
- {name: first, timeout: 20s, wait: {notify: %q}}
- {name: install, run: cat /probe/private.pem >>%s}
- {name: second, timeout: 20s, wait: {notify: %q}}`, first, bundle, second)})
	bed.WantSuccess(t, g.Finish())
}

func TestAnAuthorityThatAStepRemovesDoesNotCountForTheNextNotification(t *testing.T) {
	t.Parallel()
	const bundle = "/etc/ssl/certs/ca-certificates.crt" // the guest's own
	receiver, authority := approver(t)
	g := nspawn.BootVM(t)
	g.WriteFile(bundle, authority)
	g.Enable(bed.Settings{Public: fmt.Sprintf(`steps:
- {name: first, timeout: 20s, wait: {notify: %[1]q}}
- {name: remove, run: rm %[2]s}
- {name: second, timeout: 20s, wait: {notify: %[1]q}}`, receiver, bundle)})
	bed.WantFailure(t, g.Finish(), failure.TimedOut, "second", "unknown authority")
}
