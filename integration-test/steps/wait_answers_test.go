//go:build integration

package steps

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestAReplyAnswersAWaitOnlyWithItsWaitID(t *testing.T) {
	t.Parallel()
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/deciding" {
			fmt.Fprintf(w, `{"result": "success", "waitId": %q}`, r.Header.Get("Webhook-Id"))
		} else {
			fmt.Fprint(w, bed.Approval)
		}
	}))
	defer service.Close()
	v := bed.NewVM(t)
	v.Send(bed.Settings{Public: bed.Gated(fmt.Sprintf("{notify: %q}", service.URL+"/agreeable"))})
	v.Await(bed.WaitingFor("its reply is not an answer, as it has no waitId"))
	v.WantMarks()

	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: bed.Gated(fmt.Sprintf("{notify: %q}", service.URL+"/deciding"))}))
	v.WantMarks("after")
}

func TestAnAnswerFromBeforeTheWaitDoesNotCountAtASharedURL(t *testing.T) {
	t.Parallel()
	for _, blob := range []string{"{vmName}", "fleet"} {
		t.Run(blob, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			store := bed.NewBlobStore(t, v.Machine.Metadata)
			approve := func() {
				for _, name := range []string{v.Machine.Metadata.Instance().Name, "fleet"} {
					bed.Must(t, os.WriteFile(filepath.Join(store.Dir, "scripts", name), []byte(bed.Approval), 0o644))
				}
			}
			approve()
			v.Send(bed.Settings{Public: store.Settings + bed.Gated(fmt.Sprintf("{poll: %q}", store.URL+blob))})
			ignored := bed.WaitingFor("PollFailed", "may be older than this wait", "Write a new answer")
			v.Await(ignored)

			bed.Must(t, v.Agent.Reboot(t.Context()))
			looks := len(store.Requests())
			bed.Eventually(t, func() error {
				if len(store.Requests()) == looks {
					return fmt.Errorf("%s has not been read since the reboot", blob)
				}
				return nil
			})
			v.Await(ignored)
			v.WantMarks()

			approve()
			bed.WantSuccess(t, v.Finish())
			v.WantMarks("after")
		})
	}
}
