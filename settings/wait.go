package settings

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/afterboot/afterboot/internal/lazy"
)

// Wait is a step that ends when someone says so. `afterboot signal` always can; each field adds a way.
type Wait struct {
	Notify        string `json:"notify,omitempty" description:"A URL that gets a POST when the wait begins. Its reply may be the answer."`
	SigningSecret string `json:"signingSecret,omitempty" settings:"notEmpty" description:"The name of the secret that signs the notification, as Standard Webhooks says."`
	Listen        string `json:"listen,omitempty" description:"An address, such as :8443, at which the node takes the answer over HTTPS."`
	Poll          string `json:"poll,omitempty" description:"A URL or blob that is read until it holds the answer. {vmId}, {vmName} and {waitId} are filled in."`
}

var placeholder = lazy.Compile(`\{[^{}]*\}`)

func (c checker) checkWait(step place, w *Wait) {
	for _, key := range []string{"files", "env", "secrets", "user", "verify", "check", "reboot", "onInterrupt", "successCodes"} {
		if step.key(key).given() {
			step.key(key).fail("goes with run, not with wait")
		}
	}
	at := step.key("wait")
	if w.Notify != "" {
		checkAnswerURL(at.key("notify"), w.Notify)
		if _, query, _ := strings.Cut(w.Notify, "?"); strings.Contains(query, " ") {
			at.key("notify").fail("has a space in its query; write it as %%20")
		}
	}
	if w.Poll != "" {
		checkAnswerURL(at.key("poll"), placeholder().ReplaceAllStringFunc(w.Poll, func(name string) string {
			if !slices.Contains([]string{"{vmId}", "{vmName}", "{waitId}"}, name) {
				at.key("poll").fail("has a placeholder other than {vmId}, {vmName} and {waitId}")
			}
			return "x"
		}))
	}
	c.checkSecretName(at.key("signingSecret"), w.SigningSecret)
	if w.SigningSecret != "" && w.Notify == "" {
		at.key("signingSecret").fail("signs the notification, so it needs notify")
	}
	if w.Listen == "" {
		return
	}
	if !strings.Contains(w.Listen, ":") {
		w.Listen = ":" + w.Listen
	}
	_, port, err := net.SplitHostPort(w.Listen)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		at.key("listen").fail("must be a port, or an address with one, such as :8443")
	} else if w.Notify == "" {
		at.key("listen").fail("needs notify, which is the only way for anyone to learn the callback's token")
	}
}

// checkAnswerURL insists on HTTPS, since whoever can answer can put the node into service.
func checkAnswerURL(at place, raw string) {
	u := webURL(at, raw)
	if u == nil || u.Scheme == "https" {
		return
	}
	if address, _ := netip.ParseAddr(u.Hostname()); !address.IsLoopback() && u.Hostname() != "localhost" {
		at.fail("must be an https:// URL, unless it is on this machine")
	}
}
