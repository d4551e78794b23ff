//go:build integration

package bed

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// Inventory is a receiver that keeps the notifications whose signature is right.
type Inventory struct {
	t        *testing.T
	Settings Settings
	Notices  chan Notice
}

// Notice is spelt out here, so that a change to the protocol's names fails these tests.
type Notice struct {
	WaitID      string `json:"waitId"`
	VMID        string `json:"vmId"`
	URL         string `json:"callbackUrl"`
	Token       string `json:"callbackToken"`
	Certificate string `json:"callbackCertificate"`
}

// NewInventory starts the receiver. Its Settings have a wait that notifies it.
func NewInventory(t *testing.T) Inventory {
	verifier, err := webhooks.NewWebhook(SigningSecret)
	Must(t, err)
	i := Inventory{t: t, Notices: make(chan Notice, 100)}
	origin, authority := ServeHTTPS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event struct{ Data Notice }
		if body, _ := io.ReadAll(r.Body); verifier.Verify(body, r.Header) != nil || json.Unmarshal(body, &event) != nil {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		i.Notices <- event.Data
	}))
	i.Settings = Settings{
		Public:    fmt.Sprintf("caCertificates: [%q]\n", authority.PEM()) + Gated(fmt.Sprintf(`{notify: %q, signingSecret: KEY, listen: ":0"}`, origin)),
		Protected: "secrets: {KEY: " + SigningSecret + "}",
	}
	return i
}

// Next returns the next notification, once the machine knows that it was delivered.
func (i Inventory) Next(v VM) Notice {
	i.t.Helper()
	Eventually(i.t, func() error {
		if len(i.Notices) == 0 {
			return io.EOF
		}
		return nil
	})
	n := <-i.Notices
	v.Await(WaitingFor("notified", n.URL))
	return n
}

// Dial connects to the callback's listener, and trusts only the notice's certificate.
func (n Notice) Dial() (net.Conn, error) {
	u, err := url.Parse(n.URL)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(n.Certificate))
	return tls.Dial("tcp", u.Host, &tls.Config{RootCAs: roots})
}

// Post answers with a token, and returns the reply's status, or 0 if none came.
func (n Notice) Post(token, body string) int {
	req, _ := http.NewRequest(http.MethodPost, n.URL, strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+token)
	conn, err := n.Dial()
	if err != nil {
		return 0
	}
	defer conn.Close()
	_ = req.Write(conn) // a refusal can come before the whole body has gone
	resp, err := http.ReadResponse(bufio.NewReader(conn), req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

// WantReply posts an answer, and checks the reply's status.
func (n Notice) WantReply(t *testing.T, want int, token, body string) {
	t.Helper()
	if got := n.Post(token, body); got != want {
		t.Fatalf("%.80s: got %d, want %d", body, got, want)
	}
}

// AwaitOpen waits until the callback's listener takes connections.
func (n Notice) AwaitOpen(t *testing.T) {
	t.Helper()
	Eventually(t, func() error {
		conn, err := n.Dial()
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// The answer that lets a wait succeed, and the key that signs notifications.
const (
	Approval      = `{"result": "success"}`
	SigningSecret = "whsec_dGhlLXRlc3RzLW93bi1zaWduaW5nLXNlY3JldA=="
)

// Gated returns steps in which "after" runs once the wait "gate" has succeeded.
func Gated(wait string) string {
	return "steps: [{name: gate, wait: " + wait + "}, {name: after, run: mark, rerunAfter: gate}]\n"
}
