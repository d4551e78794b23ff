//go:build integration

package network

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestALaterStepsThrottledFileDoesNotHoldUpAnEarlierStep(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	refused := make(chan struct{})
	refuse := sync.OnceFunc(func() { close(refused) })
	origin, authority := bed.ServeHTTPS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-refused:
			fmt.Fprint(w, "mark")
		default:
			// The earlier step's first try is put off until the later one's has been refused.
			w.Header().Set("Retry-After", map[string]string{"/later": "600"}[r.URL.Path])
			w.WriteHeader(map[string]int{"/later": http.StatusServiceUnavailable, "/first": http.StatusBadGateway}[r.URL.Path])
			if r.URL.Path == "/later" {
				refuse()
			}
		}
	}))
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: fmt.Sprintf(`caCertificates: [%q]
trustedSources: ["%[2]s"]
steps: [{name: a, files: "%[2]s/first", run: sh first}, {name: b, files: "%[2]s/later", run: sh later}]`, authority.PEM(), origin)}))
	v.WantMarks("a", "b")
}

func TestAStepGetsABlobAsAnEarlierStepLeftIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ first, want string }{
		"after a success":           {"run: hold", "rewritten"},
		"after a failure":           {"run: 'hold; exit 1', continueOnError: true", "rewritten"},
		"unless both steps name it": {"run: hold, files: URL/job.sh", "draft"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			store := bed.NewBlobStore(t, v.Machine.Metadata)
			draft := store.Put("job.sh", []byte("mark draft"))
			v.Send(store.Steps("[{name: first, " + c.first + "}, {name: job, files: URL/job.sh, run: sh job.sh}]"))
			awaitCached(v, draft)
			store.PutJob("mark rewritten") // as the first step might
			v.Release()
			v.Finish()
			v.WantMarks(c.want)
		})
	}
}
