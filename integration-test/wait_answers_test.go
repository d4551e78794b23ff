//go:build integration

package integration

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
			fmt.Fprint(w, approval)
		}
	}))
	defer service.Close()
	v := newVM(t)
	v.send(sections{public: gated(fmt.Sprintf("{notify: %q}", service.URL+"/agreeable"))})
	v.await(waitingFor("its reply is not an answer, as it has no waitId"))
	v.wantMarks()

	wantSuccess(t, v.deploy(sections{public: gated(fmt.Sprintf("{notify: %q}", service.URL+"/deciding"))}))
	v.wantMarks("after")
}

func TestAnAnswerFromBeforeTheWaitDoesNotCountAtASharedURL(t *testing.T) {
	t.Parallel()
	for _, blob := range []string{"{vmName}", "fleet"} {
		t.Run(blob, func(t *testing.T) {
			t.Parallel()
			v := newVM(t)
			store := newBlobStore(t, v.machine.Metadata)
			approve := func() {
				for _, name := range []string{v.machine.Metadata.Instance().Name, "fleet"} {
					bed.Must(t, os.WriteFile(filepath.Join(store.dir, "scripts", name), []byte(approval), 0o644))
				}
			}
			approve()
			v.send(sections{public: store.settings + gated(fmt.Sprintf("{poll: %q}", store.url+blob))})
			ignored := waitingFor("PollFailed", "may be older than this wait", "Write a new answer")
			v.await(ignored)

			bed.Must(t, v.agent.Reboot(t.Context()))
			looks := len(store.Requests())
			bed.Eventually(t, func() error {
				if len(store.Requests()) == looks {
					return fmt.Errorf("%s has not been read since the reboot", blob)
				}
				return nil
			})
			v.await(ignored)
			v.wantMarks()

			approve()
			wantSuccess(t, v.finish())
			v.wantMarks("after")
		})
	}
}
