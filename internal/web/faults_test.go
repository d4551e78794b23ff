package web_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/azure/identity"
	"github.com/afterboot/afterboot/internal/failure"
)

// What a caller makes of a fault, unless it fails with a code. The fault lasts until the caller reports
// an obstacle or fails. Connections from before then keep it for good, as if DNS had come to name another server.
const (
	unhurt  = "unhurt"  // it succeeds, and never meets the fault
	retries = "retries" // it succeeds on a new connection
	waits   = "waits"   // the same, and no sooner than Retry-After allows
	follows = "follows" // it succeeds where the redirect leads, and takes no credential there
	proxied = "proxied" // it succeeds through the proxy
)

// Notifications, polls and the goal state are never given up.
// The platform has no TLS and no proxy, and a kubeconfig names its own authority.
const expected = `
caller      refused reset   silent  stalls  cut     429   503-date 403              authority      proxy   proxy-407      redirect
download    retries retries retries retries retries waits waits    retries          DownloadFailed proxied DownloadFailed UntrustedSource
by-SAS      retries retries retries retries retries waits waits    AccessDenied     DownloadFailed proxied DownloadFailed UntrustedSource
not-a-blob  retries retries retries retries retries waits waits    AccessDenied     DownloadFailed proxied DownloadFailed follows
ranges      retries retries retries retries retries waits waits    retries          DownloadFailed proxied DownloadFailed follows
upload      retries retries retries retries retries waits waits    retries          UploadFailed   proxied UploadFailed   UploadFailed
turns-read  retries retries retries retries retries waits waits    retries          DownloadFailed proxied DownloadFailed DownloadFailed
turns-write retries retries retries retries retries waits waits    retries          UploadFailed   proxied UploadFailed   DownloadFailed
poll        retries retries retries retries retries waits waits    retries          retries        proxied retries        retries
notify      retries retries retries retries retries waits waits    retries          retries        proxied retries        retries
manifest    retries retries retries retries retries waits waits    retries          DownloadFailed proxied DownloadFailed UntrustedSource
exchange    retries retries retries retries retries waits waits    retries          DownloadFailed proxied DownloadFailed UntrustedSource
login       retries retries retries retries retries waits waits    retries          DownloadFailed proxied DownloadFailed UntrustedSource
layer       retries retries retries retries retries waits waits    retries          DownloadFailed proxied DownloadFailed follows
vault       retries retries retries retries retries waits waits    retries          VaultFailed    proxied VaultFailed    VaultFailed
identity    retries retries retries retries retries waits waits    IdentityUnavailable unhurt      unhurt  unhurt         IdentityUnavailable
instance    absent  retries retries retries retries waits waits    absent           unhurt         unhurt  unhurt         absent
goal-state  retries retries retries retries retries waits waits    retries          unhurt         unhurt  unhurt         retries
kubernetes  retries retries retries retries retries waits waits    KubernetesDenied unhurt         proxied retries        HoldFailed
`

const (
	askedPause = 2 * time.Second
	// patience stands for every timeout, where the fault is silence.
	patience = time.Second
)

// fault is one thing that can be wrong between a caller and its server.
type fault struct {
	refusesConnections, isSilence, asksForPause bool
	isDistrusted, hasProxy, proxyRefuses        bool
	// answer, if it is set, takes the place of the server's. Healthy is what that would have been.
	answer func(w http.ResponseWriter, r *http.Request, healthy recorded)
}

var faults = map[string]fault{
	"refused": {refusesConnections: true},
	"reset":   {answer: func(w http.ResponseWriter, _ *http.Request, _ recorded) { reset(w) }},
	"silent":  {isSilence: true, answer: func(_ http.ResponseWriter, r *http.Request, _ recorded) { <-r.Context().Done() }},
	"stalls": {isSilence: true, answer: func(w http.ResponseWriter, r *http.Request, healthy recorded) {
		healthy.sendHalf(w)
		<-r.Context().Done()
	}},
	"cut": {answer: func(w http.ResponseWriter, _ *http.Request, healthy recorded) { healthy.sendHalf(w) }},
	"429": {asksForPause: true, answer: func(w http.ResponseWriter, _ *http.Request, _ recorded) {
		w.Header().Set("Retry-After", fmt.Sprint(askedPause.Seconds()))
		w.WriteHeader(http.StatusTooManyRequests)
	}},
	"503-date": {asksForPause: true, answer: func(w http.ResponseWriter, _ *http.Request, _ recorded) {
		now := time.Now().AddDate(-5, 0, 0).UTC() // by a clock that is far from the caller's
		w.Header().Set("Date", now.Format(http.TimeFormat))
		w.Header().Set("Retry-After", now.Add(askedPause).Format(http.TimeFormat))
		w.WriteHeader(http.StatusServiceUnavailable)
	}},
	"403":       {answer: func(w http.ResponseWriter, _ *http.Request, _ recorded) { w.WriteHeader(http.StatusForbidden) }},
	"authority": {isDistrusted: true},
	"proxy":     {hasProxy: true},
	"proxy-407": {hasProxy: true, proxyRefuses: true},
	"redirect":  {answer: redirectElsewhere},
}

func TestEveryCallerAgainstEveryFault(t *testing.T) {
	rows := strings.Split(strings.TrimSpace(expected), "\n")
	columns := strings.Fields(rows[0])[1:]
	if len(columns) != len(faults) || len(rows)-1 != len(callers) {
		t.Fatal("the table lacks a caller or a fault")
	}
	// Nearly all of a cell's time is pauses, so all run at once, which t.Parallel would not allow.
	var cells sync.WaitGroup
	defer cells.Wait()
	for _, row := range rows[1:] {
		fields := strings.Fields(row)
		for i, column := range columns {
			cells.Go(func() {
				t.Run(fields[0]+"/"+column, func(t *testing.T) { checkCell(t, callers[fields[0]], faults[column], fields[i+1]) })
			})
		}
	}
}

func checkCell(t *testing.T, c caller, f fault, want string) {
	n := newNetwork(t, c, f)
	call := c.prepare(newMachine(t, n))
	err := call()
	got := n.outcome()
	if err != nil {
		got = nameOf(err)
		// A later step may mend the fault. Nothing of the failure may then be remembered.
		n.heal()
		if err := call(); err != nil {
			t.Errorf("once the fault has gone: %v", err)
		}
	}
	if got == waits && want == retries {
		return // on a busy machine any pause can be that long
	}
	if got != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

func nameOf(err error) string {
	if errors.Is(err, identity.ErrNoService) {
		return "absent"
	}
	return failure.From(err).Code.String()
}
