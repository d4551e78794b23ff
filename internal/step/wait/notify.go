package wait

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/fetch"
	"github.com/afterboot/afterboot/settings"
)

const notifyTimeout = time.Minute

// Notification is the body of the POST to notify. It is the same at every try.
type Notification struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      Waiting   `json:"data"`
}

// Waiting says who waits, and how to answer.
type Waiting struct {
	WaitID string `json:"waitId"`
	Step   string `json:"step"`
	Node
	ExpiresAt           time.Time `json:"expiresAt,omitzero"`
	PollURL             string    `json:"pollUrl,omitempty"`
	CallbackURL         string    `json:"callbackUrl,omitempty"`
	CallbackToken       string    `json:"callbackToken,omitempty"`
	CallbackCertificate string    `json:"callbackCertificate,omitempty"`
}

// compose writes the notification, all but its token.
func (e *entry) compose(s settings.Step) {
	data := Waiting{
		WaitID: e.ID, Step: s.Name, Node: e.Node,
		ExpiresAt: e.expiry(s).Truncate(time.Second), PollURL: e.shownPollURL(s.Wait.Poll),
	}
	if e.Endpoint.URL != "" {
		data.CallbackURL, data.CallbackCertificate = e.Endpoint.URL, e.Endpoint.pem()
	}
	e.Notice = &Notification{Type: "afterboot.waiting", Timestamp: e.Started.Truncate(time.Second), Data: data}
}

func (e entry) notification(key checkpoint.Key) Notification {
	n := *e.Notice
	if n.Data.CallbackURL != "" {
		n.Data.CallbackToken = e.token(key)
	}
	return n
}

// expiry is when the wait times out, or zero.
func (e entry) expiry(s settings.Step) time.Time {
	if s.Timeout <= 0 {
		return time.Time{}
	}
	return e.Started.Add(time.Duration(s.Timeout))
}

// receiver is the origin of notify. Its path is left out, since many a webhook's path is its password.
func (w *waiter) receiver() string {
	u, err := url.Parse(w.Step.Wait.Notify)
	if err != nil {
		return "the receiver"
	}
	return u.Scheme + "://" + u.Host
}

// signer returns nil if the notification is not to be signed.
func (w *waiter) signer() (*webhooks.Webhook, error) {
	name := w.Step.Wait.SigningSecret
	if name == "" {
		return nil, nil
	}
	secret, _ := w.Secrets.Lookup(name) // Stage has read it
	secret = strings.TrimSpace(secret)
	if signer, err := webhooks.NewWebhook(secret); err == nil {
		return signer, nil
	}
	if secret == "" || strings.HasPrefix(secret, "whsec_") {
		return nil, failure.New(failure.NotifyFailed, "Make one with `echo whsec_$(openssl rand -base64 32)`, and give it to the receiver too.",
			"the secret %s cannot sign the notification: it is empty, or what follows whsec_ is not base64", name)
	}
	w.say("The secret %s is not base64, so its text is the signing key. Give a Standard Webhooks library that text in base64.", name)
	return webhooks.NewWebhookRaw([]byte(secret))
}

// announce opens the callback, if the step has one, and only then tells the receiver of the wait.
func (w *waiter) announce(ctx context.Context, signer *webhooks.Webhook) {
	if !w.describe(ctx) {
		return
	}
	if w.Step.Wait.Listen != "" {
		var c *callback
		if !w.persist(ctx, listening, func() (failed *setback) { c, failed = w.listen(); return failed }) {
			return
		}
		defer c.close()
	}
	// What the receiver then writes must not be there at the first look.
	select {
	case <-w.looked:
	case <-ctx.Done():
	}
	if !w.current().Notified {
		w.persist(ctx, notifying, func() *setback { return w.notify(ctx, signer) })
	}
	<-ctx.Done()
}

// notify makes one try at delivery.
func (w *waiter) notify(ctx context.Context, signer *webhooks.Webhook) *setback {
	if w.current().Notice == nil {
		if failed := w.store(func(p *page) { p.Wait.compose(w.Step) }); failed != nil {
			return failed
		}
	}
	defer fault.Around("notify", w.Step.Name)()
	transport, err := fetch.NewTransport(w.Settings, w.Getenv)
	if err != nil {
		return &setback{why: failure.From(err)}
	}
	defer transport.CloseIdleConnections()
	client := http.Client{
		Transport: transport, Timeout: notifyTimeout,
		// The body holds the callback's token, which is for the URL in the settings alone.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	req, err := w.post(ctx, signer)
	if err != nil {
		return w.unreachable(err)
	}
	resp, err := client.Do(req)
	if err != nil {
		return w.unreachable(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		why := failure.New(failure.NotifyFailed, refusalAdvice(resp.StatusCode),
			"cannot notify %s: it answered %s", w.receiver(), fetch.StatusText(resp.StatusCode))
		return &setback{why: why, pause: fetch.PauseAsked(resp.Header)}
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	if err != nil { // what was lost may have been the answer
		return w.unreachable(err)
	}
	return w.delivered(resp.StatusCode, body)
}

func (w *waiter) post(ctx context.Context, signer *webhooks.Webhook) (*http.Request, error) {
	body, err := json.Marshal(w.current().notification(w.Book.Store.Key()))
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.Step.Wait.Notify, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	now := time.Now()
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "afterboot")
	req.Header.Set(webhooks.HeaderWebhookID, w.id)
	req.Header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if signer != nil {
		signature, err := signer.Sign(w.id, now, body)
		if err != nil {
			return nil, err
		}
		req.Header.Set(webhooks.HeaderWebhookSignature, signature)
	}
	return req, nil
}

// delivered records the delivery and the reply's answer, if it has one, in one write.
func (w *waiter) delivered(status int, body []byte) *setback {
	r, notAnswer := parseReply(body)
	ignored := r.isFor(w.id, w.current().Node.VMID)
	// Many a service says {"result": "success"} to every POST.
	if notAnswer == nil && ignored == nil && r.WaitID == "" {
		ignored = errNoWaitID
	}
	failed := w.store(func(p *page) {
		p.Wait.Notified = true
		if notAnswer == nil && ignored == nil {
			_ = p.Wait.settle(w.answerIn(r), byReply) // an earlier answer stands
		}
	})
	if failed != nil {
		return failed
	}
	w.say("Notified %s (%s).", w.receiver(), fetch.StatusText(status))
	if ignored != nil {
		w.say("Ignored the answer in its reply: %v.", ignored)
		w.ignoredReply.Store(new(fmt.Sprintf("its reply is not an answer, as %v", ignored)))
	}
	return nil
}

func (w *waiter) unreachable(err error) *setback {
	cause, advice := fetch.Diagnose(err)
	return &setback{why: failure.New(failure.NotifyFailed, advice, "cannot notify %s: %s", w.receiver(), cause).Redacted(w.secrets)}
}

func refusalAdvice(status int) string {
	switch {
	case status < http.StatusBadRequest:
		return "Give notify the receiver's final URL: no redirect is followed."
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return "Check that the receiver has the same signing secret, any token in the URL, and the VM's clock."
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return "Check the receiver's health and its rate limits."
	}
	return "Check the URL in notify, and read the receiver's log."
}
