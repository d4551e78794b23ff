//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
)

func TestALaterStepsThrottledFileDoesNotHoldUpAnEarlierStep(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	refused := make(chan struct{})
	refuse := sync.OnceFunc(func() { close(refused) })
	origin, authority := serveHTTPS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
	wantSuccess(t, v.deploy(sections{public: fmt.Sprintf(`caCertificates: [%q]
trustedSources: ["%[2]s"]
steps: [{name: a, files: "%[2]s/first", run: sh first}, {name: b, files: "%[2]s/later", run: sh later}]`, authority.PEM(), origin)}))
	v.wantMarks("a", "b")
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
			v := newVM(t)
			store := newBlobStore(t, v.machine.Metadata)
			draft := store.put("job.sh", []byte("mark draft"))
			v.send(store.steps("[{name: first, " + c.first + "}, {name: job, files: URL/job.sh, run: sh job.sh}]"))
			awaitCached(v, draft)
			store.putJob("mark rewritten") // as the first step might
			v.release()
			v.finish()
			v.wantMarks(c.want)
		})
	}
}
