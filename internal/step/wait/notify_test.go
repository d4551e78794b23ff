package wait

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

func newNotifyingBed(t *testing.T) *bed {
	b := newBed(t)
	b.Step.Wait.Notify = b.receiver.URL + "/path-token?code=query-token"
	return b
}

func (b *bed) signWith(secret string) {
	b.Step.Wait.SigningSecret, b.Settings.Secrets = "KEY", map[string]settings.Secret{"KEY": {Text: secret}}
}

func TestTheNotificationHasTheDocumentedFields(t *testing.T) {
	b := newListeningBed(t)
	b.Step.Wait.Poll, b.Step.Timeout = b.blob.URL+"/{vmId}?sig=secret", settings.Duration(time.Hour)
	b.start(1)
	var got struct {
		Type      string
		Timestamp time.Time
		Data      map[string]json.RawMessage
	}
	must(t, json.Unmarshal(b.receiver.await(t, 1)[0].body, &got))
	fields := strings.Fields("addresses callbackCertificate callbackToken callbackUrl expiresAt hostname pollUrl step vmId vmName waitId")
	if diff := cmp.Diff(fields, slices.Sorted(maps.Keys(got.Data))); diff != "" || got.Type != "afterboot.waiting" {
		t.Errorf("type %q, fields (-want +got):\n%s", got.Type, diff)
	}
	n := b.notification(1)
	if n.Step != "gate" || n.VMID != vmID || n.VMName != vmName || n.PollURL != b.blob.URL+"/"+vmID || n.ExpiresAt.Sub(got.Timestamp) != time.Hour {
		t.Errorf("got %+v", n)
	}
}

func TestEveryFormOfSecretSigns(t *testing.T) {
	const key = "correct horse battery staple!"
	encoded := base64.StdEncoding.EncodeToString([]byte(key))
	verifier, err := webhooks.NewWebhook(encoded)
	must(t, err)
	for name, secret := range map[string]string{"prefixed": "whsec_" + encoded, "base64 and a newline": encoded + "\n", "plain": key} {
		t.Run(name, func(t *testing.T) {
			b := newNotifyingBed(t)
			b.signWith(secret)
			r := b.start(1)
			got := b.receiver.await(t, 1)[0]
			must(t, verifier.Verify(got.body, got.header))
			if explained := strings.Contains(r.text(), "KEY is not base64"); explained != (secret == key) {
				t.Errorf("it said:\n%s", r.text())
			}
		})
	}
}

func TestASecretThatCannotSignFailsTheStepAndSendsNothing(t *testing.T) {
	b := newNotifyingBed(t)
	b.signWith("whsec_not base64")
	b.start(1).wantFailure(failure.NotifyFailed, "the secret KEY", "openssl rand")
	if len(b.receiver.seen()) > 0 {
		t.Error("it was sent")
	}
}

func TestANotificationIsRetriedUnderOneIDUntilItIsDeliveredOnce(t *testing.T) {
	b := newNotifyingBed(t)
	b.signWith("whsec_c2VjcmV0")
	b.receiver.set(says(http.StatusServiceUnavailable, ""))
	r := b.start(1)
	r.awaitStatus("(NotifyFailed): cannot notify " + b.receiver.URL + ": it answered 503")
	r.reboot()

	r = b.start(1)
	stamp := func(got received) string { return got.header.Get(webhooks.HeaderWebhookTimestamp) }
	eventually(t, "a fresh timestamp", func() bool { all := b.receiver.seen(); return stamp(all[0]) != stamp(all[len(all)-1]) })
	b.receiver.set(says(http.StatusNoContent, ""))
	wantPhrases(t, r.awaitStatus("notified"), "afterboot signal gate")
	r.awaitStatus("no obstacle")
	r.reboot()
	tries := b.receiver.seen()
	verifier, _ := webhooks.NewWebhook("c2VjcmV0")
	for _, try := range tries {
		must(t, verifier.Verify(try.body, try.header))
		if try.header.Get(webhooks.HeaderWebhookID) != b.stored().ID || string(try.body) != string(tries[0].body) {
			t.Fatalf("a try differs from the first: %v %s", try.header, try.body)
		}
	}

	b.Step.Wait.Poll = b.blob.URL // as a clock
	r = b.start(1)
	b.blob.await(t, 5)
	r.reboot()
	if len(b.receiver.seen()) != len(tries) || len(b.metadata.seen()) != 1 {
		t.Errorf("it notified again, or asked for metadata %d times", len(b.metadata.seen()))
	}
	b.start(2)
	if b.notification(len(tries)+1).WaitID == b.notification(1).WaitID {
		t.Error("a new wait has the old id")
	}
}

// approves answers a notification in its reply.
func approves(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, `{"result": "success", "message": "asset 7", "vmId": %q, "waitId": %q}`, strings.ToUpper(vmID), r.Header.Get("Webhook-Id"))
}

func TestAReplyWithAnAnswerEndsTheWait(t *testing.T) {
	b := newNotifyingBed(t)
	b.receiver.set(approves)
	r := b.start(1)
	must(t, r.result())
	wantPhrases(t, r.text(), "Answered with success by the reply to the notification: asset 7.")
}

func TestOtherRepliesReleaseNothingAndSignalsStillWork(t *testing.T) {
	for name, c := range map[string]struct {
		reply  http.HandlerFunc
		status string
	}{
		"no answer":    {says(http.StatusOK, `{"result": "queued"}`), "notified"},
		"another VM's": {says(http.StatusOK, `{"result": "success", "vmId": "another"}`), "notified"},
		"no waitId":    {says(http.StatusOK, success), "its reply is not an answer, as it has no waitId"},
		"only a vmId":  {says(http.StatusOK, `{"result": "success", "vmId": "`+vmID+`"}`), "it has no waitId"},
		"oversized":    {says(http.StatusOK, success+strings.Repeat(" ", maxReply)), "notified"},
		"unauthorized": {says(http.StatusUnauthorized, success), "the same signing secret"},
		"not found":    {says(http.StatusNotFound, success), "404 Not Found"},
		"a redirect":   {says(http.StatusTemporaryRedirect, success, "Location", "/elsewhere"), "no redirect"},
		"cut short":    {says(http.StatusOK, success, "Content-Length", "999"), "unexpected EOF"},
		"none":         {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "firewall"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newNotifyingBed(t)
			b.receiver.set(c.reply)
			r := b.start(1)
			r.awaitStatus(c.status)
			must(t, b.Book.Signal("gate", 1, 1, Answer{Result: Failure}))
			r.wantFailure(failure.Rejected, "with no message")
			if strings.Contains(r.text(), "-token") || slices.ContainsFunc(b.receiver.seen(), func(got received) bool { return got.uri == "/elsewhere" }) {
				t.Errorf("it showed a token or followed a redirect:\n%s", r.text())
			}
		})
	}
}

func TestAPrivateAuthorityMustBeInTheSettings(t *testing.T) {
	b := newBed(t)
	server := httptest.NewTLSServer(http.HandlerFunc(approves))
	defer server.Close()
	b.Step.Wait.Notify = server.URL
	r := b.start(1)
	r.awaitStatus("add its certificate to caCertificates")
	r.reboot()
	b.Settings.CACertificates = []string{string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}
	b.Web = web.Outside(b.Settings, func(string) string { return "" }, func() (string, []string) { return "", nil })
	t.Cleanup(b.Web.Close)
	must(t, b.start(1).result())
}

func TestATimeoutNamesEveryObstacle(t *testing.T) {
	b := newNotifyingBed(t)
	b.Step.Wait.Poll, b.Step.Timeout = b.blob.URL, settings.Duration(time.Hour)
	b.receiver.set(says(http.StatusForbidden, ""))
	b.blob.set(says(http.StatusBadGateway, ""))
	r := b.start(1)
	r.awaitStatus("\nAlso")
	must(t, b.Book.Lock(func() error {
		p, err := b.Book.read("gate")
		must(t, err)
		p.Wait.Expires = p.Wait.Started
		return store.SaveLocked(b.Book.Store, recordName("gate"), p)
	}))
	r.wantFailure(failure.TimedOut, "1h0m0s; the last obstacle (NotifyFailed)", "403", "Also (PollFailed)", "502", "signing secret")
}

func TestAMetadataServiceThatIsBusyIsWaitedFor(t *testing.T) {
	b := newNotifyingBed(t)
	b.metadata.set(says(http.StatusGone, ""))
	r := b.start(1)
	b.metadata.await(t, silentTries+1)
	r.awaitStatus("(IdentityUnavailable): cannot learn this VM's id")
	b.metadata.set(instance)
	if got := b.notification(1).VMID; got != vmID {
		t.Errorf("got %q", got)
	}
}

func TestWithoutAMetadataServiceTheMachineNamesItself(t *testing.T) {
	b := newNotifyingBed(t)
	b.metadata.set(http.NotFound)
	r := b.start(1)
	hostname, err := os.Hostname()
	must(t, err)
	if n := b.notification(1); n.VMID != "own-id" || n.VMName != hostname || len(n.Addresses) == 0 {
		t.Errorf("got %+v", n)
	}
	wantPhrases(t, r.text(), "Using the machine's own id", "answered 404")
}
