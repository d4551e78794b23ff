package wait

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/step"
)

func addressOf(t *testing.T, n Waiting) string {
	u, err := url.Parse(n.CallbackURL)
	must(t, err)
	return u.Host
}

func TestACallbackIsOnDiskWhenAcknowledgedAndThenThePortCloses(t *testing.T) {
	b := newListeningBed(t)
	r := b.start(1)
	n := b.notification(1)
	r.awaitStatus("a callback to " + n.CallbackURL)
	wantAnswered(t, n, fmt.Sprintf(`{"result": "success", "message": "got %s", "waitId": %q, "vmId": %q}`, n.CallbackToken, n.WaitID, vmID), http.StatusOK)
	if got := b.stored().Answer; got != (Answer{Success, "got [redacted]"}) {
		t.Errorf("stored %+v", got)
	}
	must(t, r.result())
	wantPhrases(t, r.text(), "Answered with success by the callback")

	again, err := net.Listen("tcp", addressOf(t, n))
	must(t, err)
	must(t, again.Close())
	record, err := os.ReadFile(filepath.Join(b.dir, "checkpoint", "journal"))
	must(t, err)
	if strings.Contains(string(record)+r.text(), n.CallbackToken) {
		t.Error("the token was stored or shown")
	}
}

func TestACallbackCanComeBeforeTheNotificationsReply(t *testing.T) {
	b := newListeningBed(t)
	b.receiver.set(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	r := b.start(1)
	wantAnswered(t, b.notification(1), `{"result": "failure", "message": "unknown asset"}`, http.StatusOK)
	r.wantFailure(failure.Rejected, "by the callback", "unknown asset")
}

func TestAnAnswerThatCannotBeStoredIsNotAcknowledged(t *testing.T) {
	b := newListeningBed(t)
	var full atomic.Bool
	lock := b.Book.Lock
	b.Book.Lock = func(fn func() error) error {
		if full.Load() {
			return errors.New("the disk is full")
		}
		return lock(fn)
	}
	r := b.start(1)
	r.awaitStatus("notified")
	full.Store(true)
	wantAnswered(t, b.notification(1), success, http.StatusServiceUnavailable)
	full.Store(false)
	wantAnswered(t, b.notification(1), success, http.StatusOK)
	must(t, r.result())
}

func TestTheAcknowledgementLeavesEvenIfTheWaitEndsFirst(t *testing.T) {
	b := newListeningBed(t)
	var last atomic.Pointer[func()]
	lock := b.Book.Lock
	b.Book.Lock = func(fn func() error) error {
		err := lock(fn)
		if after := last.Swap(nil); after != nil {
			(*after)()
		}
		return err
	}
	r := b.start(1)
	r.awaitStatus("notified")
	n := b.notification(1)
	last.Store(new(func() { // the answer is stored, and its request still open
		r.cancel(errReboot)
		for call(n, http.MethodGet, "", "") != 0 {
			retry.Pause(t.Context(), watchInterval)
		}
	}))
	wantAnswered(t, n, success, http.StatusOK)
}

func TestARepeatIsHarmlessAndAContradictionIsRefused(t *testing.T) {
	b := newListeningBed(t)
	p, err := b.Book.update("gate", func(p *page) error { p.turnTo(1, 1); return nil })
	must(t, err)
	// Without Run's watch on the book, the callback stays open after its answer.
	w := newWaiter(b.Action, step.Attempt{Request: 1, Stdout: io.Discard, Describe: func(string, *failure.Error) {}}, p.Wait)
	ctx, cancel := context.WithCancel(t.Context())
	closed := make(chan struct{})
	go func() { defer close(closed); w.announce(ctx, nil) }()
	defer func() { cancel(); <-closed }()

	n := b.notification(1)
	wantAnswered(t, n, success, http.StatusOK)
	wantAnswered(t, n, success, http.StatusOK)
	wantAnswered(t, n, `{"result": "failure"}`, http.StatusConflict)
	if got := b.stored().Answer.Result; got != Success {
		t.Errorf("stored %s", got)
	}
}

func TestWrongRequestsReleaseNothing(t *testing.T) {
	b := newListeningBed(t)
	r := b.start(1)
	r.awaitStatus("notified")
	r.reboot()
	r = b.start(2)
	earlier, n := b.notification(1), b.notification(2)
	right := "Bearer " + n.CallbackToken
	for _, c := range []struct {
		method, token, body string
		want                int
	}{
		{"POST", "", success, 401},
		{"POST", "Bearer ", success, 401},
		{"POST", "Basic " + n.CallbackToken, success, 401},
		{"POST", right[:len(right)-1], success, 401},
		{"POST", "Bearer " + earlier.CallbackToken, success, 401},
		{"GET", right, success, 405},
		{"POST", right, "yes", 400},
		{"POST", right, `{"result": "maybe"}`, 400},
		{"POST", right, success + strings.Repeat(" ", maxReply), 413},
		{"POST", right, `{"result": "success", "waitId": "` + earlier.WaitID + `"}`, 422},
		{"POST", right, `{"result": "success", "vmId": "another"}`, 422},
	} {
		if got := call(n, c.method, c.token, c.body); got != c.want || !b.stored().isOpen() {
			t.Errorf("%s %q %.60q: got %d, want %d; stored %+v", c.method, c.token, c.body, got, c.want, b.stored().Answer)
		}
	}
	if got := strings.Count(r.text(), "Refused a callback"); got != loggedRefusals {
		t.Errorf("%d refusals were logged", got)
	}
	wantAnswered(t, n, success, http.StatusOK)
	must(t, r.result())
}

func TestIdleAndSlowConnectionsCannotShutTheReceiverOut(t *testing.T) {
	b := newListeningBed(t)
	r := b.start(1)
	n := b.notification(1)
	for range 2 * maxStrangers {
		idle, err := net.Dial("tcp", addressOf(t, n))
		must(t, err)
		defer idle.Close()
	}
	slow, err := tls.Dial("tcp", addressOf(t, n), trusting(n))
	must(t, err)
	defer slow.Close()
	fmt.Fprintf(slow, "POST /answer HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: 99\r\n\r\n%s", n.CallbackToken, success)

	wantAnswered(t, n, `{"result": "failure"}`, http.StatusOK)
	r.wantFailure(failure.Rejected)
}

type fakeConn struct {
	net.Conn
	host   byte
	closed bool
}

func (c *fakeConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(10, 0, 0, c.host)} }
func (c *fakeConn) Close() error         { c.closed = true; return nil }

func TestAFloodDisplacesOnlyItsOwnConnections(t *testing.T) {
	var c crowd
	receiver, first := &fakeConn{host: 1}, &fakeConn{host: 2}
	c.admit(t.Context(), receiver)
	c.admit(t.Context(), first)
	for range 3 * maxStrangers {
		c.admit(t.Context(), &fakeConn{host: 2})
	}
	if receiver.closed || !first.closed || len(c.members) != maxStrangers {
		t.Errorf("the receiver's is closed: %t, the flood's first: %t, and %d are open", receiver.closed, first.closed, len(c.members))
	}
}

func TestACallbackOutlastsARebootAndWaitsForItsPort(t *testing.T) {
	b := newListeningBed(t)
	r := b.start(1)
	r.awaitStatus("notified")
	r.reboot()
	n := b.notification(1)
	squatter, err := net.Listen("tcp", addressOf(t, n))
	must(t, err)

	r = b.start(1)
	r.awaitStatus("(ListenFailed)")
	must(t, squatter.Close())
	r.awaitStatus("no obstacle")
	wantAnswered(t, n, success, http.StatusOK)
	must(t, r.result())
}

func TestTheCertificateFitsAHostNameInListen(t *testing.T) {
	b := newListeningBed(t)
	b.Step.Wait.Listen = "localhost:0"
	b.start(1)
	n := b.notification(1)
	wantPhrases(t, n.CallbackURL, "https://localhost:")
	wantAnswered(t, n, success, http.StatusOK)
}

func TestThePortIsFreeEvenIfTheCallbackClosesAtOnce(t *testing.T) {
	b := newListeningBed(t)
	b.Step.Wait.Listen = "127.0.0.1:0"
	p, err := b.Book.update("gate", func(p *page) error { p.turnTo(1, 1); return nil })
	must(t, err)
	w := newWaiter(b.Action, step.Attempt{Request: 1, Stdout: io.Discard}, p.Wait)
	for range 50 { // each takes the port of the first
		c := &callback{waiter: w}
		must(t, c.open())
		c.close()
	}
}
