package wait

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fault"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/vmkey"
	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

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
	// List is left out for the default list.
	List listname.Name `json:"list,omitempty"`
	Node
	ExpiresAt           time.Time `json:"expiresAt,omitzero"`
	PollURL             string    `json:"pollUrl,omitempty"`
	CallbackURL         string    `json:"callbackUrl,omitempty"`
	CallbackToken       string    `json:"callbackToken,omitempty"`
	CallbackCertificate string    `json:"callbackCertificate,omitempty"`
}

// compose writes the notification, all but its token.
func (e *entry) compose(list listname.Name, s settings.Step) {
	data := Waiting{
		WaitID: e.ID, Step: s.Name, Node: e.Node,
		ExpiresAt: e.Expires.Truncate(time.Second), PollURL: e.shownPollURL(s.Wait.Poll),
	}
	if list != listname.Default {
		data.List = list
	}
	if e.Endpoint.URL != "" {
		data.CallbackURL, data.CallbackCertificate = e.Endpoint.URL, e.Endpoint.pem()
	}
	e.Notice = &Notification{Type: "afterboot.waiting", Timestamp: e.Started.Truncate(time.Second), Data: data}
}

func (e entry) notification(key vmkey.Key) Notification {
	n := *e.Notice
	if n.Data.CallbackURL != "" {
		n.Data.CallbackToken = e.token(key)
	}
	return n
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
	secret, _ := w.Secrets.Lookup(name) // Prepare has read it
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
		c := &callback{waiter: w, token: w.current().token(w.key)}
		if !w.persist(ctx, listening, c.open) {
			return
		}
		defer c.close()
	}
	<-w.looking.Done() // what the receiver then writes must not be there at the first look
	if !w.current().Notified {
		w.persist(ctx, notifying, func() error { return w.notify(ctx, signer) })
	}
	<-ctx.Done()
}

// notify makes one try at delivery.
func (w *waiter) notify(ctx context.Context, signer *webhooks.Webhook) error {
	if w.current().Notice == nil {
		if err := w.amend(func(p *page) { p.Wait.compose(w.Book.Store.Name, w.Step) }); err != nil {
			return err
		}
	}
	defer fault.Around("notify", w.Step.Name)()
	answer, err := w.post(ctx, signer)
	if err != nil { // even a part of the reply that was lost may have been the answer
		return failure.From(web.Unreachable(failure.NotifyFailed, "notify "+w.receiver(), err)).Redacted(w.secrets)
	}
	if answer.Status/100 != 2 {
		return web.Busy(answer.Status, answer.Header, failure.New(failure.NotifyFailed, refusalAdvice(answer.Status),
			"cannot notify %s: it answered %s", w.receiver(), web.StatusText(answer.Status)))
	}
	return w.delivered(answer.Status, answer.Body)
}

// post follows no redirect. The body holds the callback's token, which is for the URL in the settings alone.
func (w *waiter) post(ctx context.Context, signer *webhooks.Webhook) (web.Answer, error) {
	body, _ := json.Marshal(w.current().notification(w.key)) // it has been stored as JSON
	now := time.Now()
	header := http.Header{"Content-Type": {"application/json"}}
	header.Set(webhooks.HeaderWebhookID, w.id)
	header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if signer != nil {
		signature, _ := signer.Sign(w.id, now, body) // an HMAC cannot fail
		header.Set(webhooks.HeaderWebhookSignature, signature)
	}
	return w.Web.Ask(ctx, web.Question{Method: http.MethodPost, URL: w.Step.Wait.Notify, Header: header, Body: body, Limit: maxReply + 1})
}

// delivered records the delivery and the reply's answer, if it has one, in one write.
func (w *waiter) delivered(status int, body []byte) error {
	r, notAnswer := parseReply(body)
	ignored := r.isFor(w.id, w.current().Node.VMID)
	// Many a service says {"result": "success"} to every POST.
	if notAnswer == nil && ignored == nil && r.WaitID == "" {
		ignored = errNoWaitID
	}
	err := w.amend(func(p *page) {
		p.Wait.Notified = true
		if notAnswer == nil && ignored == nil {
			_ = p.Wait.settle(w.answerIn(r), byReply) // an earlier answer stands
		}
	})
	if err != nil {
		return err
	}
	w.say("Notified %s (%s).", w.receiver(), web.StatusText(status))
	if ignored != nil {
		w.say("Ignored the answer in its reply: %v.", ignored)
		w.ignoredReply.Store(new(fmt.Sprintf("its reply is not an answer, as %v", ignored)))
	}
	return nil
}

func refusalAdvice(status int) string {
	switch {
	case status < http.StatusBadRequest:
		return "Give notify the receiver's final URL: no redirect is followed."
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return "Check that the receiver has the same signing secret, any token in the URL, and the VM's clock."
	case web.MayPass(status):
		return "Check the receiver's health and its rate limits."
	}
	return "Check the URL in notify, and read the receiver's log."
}
