package app_test

import (
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/request"
)

// refusal is why a carrier of this kind is refused these settings, or "".
func (m *vm) refusal(kind host.CarrierKind, public string) string {
	files := &request.Files{Public: m.Path("forecast.json")}
	m.writeSettings(files.Public, public)
	req := request.Request{Files: files, Carrier: &host.Carrier{Kind: kind}}
	_, err := m.app().Origins.Read(m.t.Context(), req)
	m.must(err)
	if why := m.app().RefuseHandOver(m.t.Context(), req); why != nil {
		return why.Cause
	}
	return ""
}

func TestOnlyAHandOverThatIsCertainIsRefused(t *testing.T) {
	const (
		reboots = `step "k" will need a reboot`
		kernel  = "k reboot=after"
		follows = kernel + " rerunAfter=a"
	)
	for name, c := range map[string]struct {
		kind               host.CarrierKind
		before, now, cause string
	}{
		"no reboot":                    {now: steps("a")},
		"after":                        {now: steps("a", kernel), cause: reboots},
		"itself":                       {now: steps("k reboot=itself"), cause: reboots},
		"deferred":                     {now: with(`"reboots":"defer"`, kernel), cause: reboots},
		"if required":                  {now: steps("k reboot=ifRequired")},
		"not allowed":                  {now: with(`"maxReboots":0`, kernel)},
		"guarded":                      {now: steps(kernel + " check=test_ok")},
		"verified":                     {now: steps(kernel + " verify=test_ok"), cause: reboots},
		"done, and verified":           {before: steps(kernel + " run=touch_ok verify=test_ok"), now: steps(kernel + " run=touch_ok verify=test_ok")},
		"guarded, with a new revision": {before: steps(kernel), now: steps(kernel + " check=test_ok revision=2"), cause: reboots},
		"after success":                {now: with(`"reportSuccessAfter":"a"`, "a", kernel)},
		"on the way to success":        {now: with(`"reportSuccessAfter":"k"`, kernel, "b"), cause: reboots},
		"done":                         {before: steps(kernel), now: steps(kernel, "b")},
		"changed":                      {before: steps(kernel), now: steps(kernel + " run=echo"), cause: reboots},
		"changed, but once":            {before: steps(kernel), now: steps(kernel + " run=echo when=once")},
		"set off":                      {before: steps("a", follows), now: steps("a run=echo", follows), cause: reboots},
		"set off by a guarded step":    {before: steps("a", follows), now: steps("a run=echo check=test_ok", follows)},
		"owed":                         {before: with(`"maxReboots":0`, kernel), now: steps("b"), cause: `step "k" is still owed its reboot`},
		"cloud-init, by itself":        {kind: host.CloudInit, now: steps("a waitFor=cloud-init"), cause: `step "a" waits for cloud-init`},
		"cloud-init, by an extension":  {kind: host.Extension, now: steps("a waitFor=cloud-init")},
		"an answer that may be quick":  {kind: host.CloudInit, now: `{"steps":[{"name":"a","wait":{}}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(m *vm) {
				if c.before != "" {
					m.apply(c.before, "")
					m.settle()
				}
				got := m.refusal(c.kind, c.now)
				if (got == "") != (c.cause == "") || !strings.HasPrefix(got, c.cause) {
					t.Errorf("the refusal is %q, want %q", got, c.cause)
				}
			})
		})
	}
}

func TestACarrierMayJoinARunThatIsPastItsReboot(t *testing.T) {
	test(t, func(m *vm) {
		public := steps("k reboot=after when=everyUpdate", "b run=sleep_10m")
		m.apply(public, "")
		time.Sleep(time.Minute)
		m.expectRan("k", "boot", "b")
		if got := m.refusal(host.Extension, public); got != "" {
			t.Errorf("the refusal is %q", got)
		}
	})
}
