package goalstate

import (
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

const (
	fromFabric    = `3 {"from":"fabric"}`
	fromFastTrack = `4 {"from":"fastTrack"}`
	withProfile   = `<InVMArtifactsProfileBlob> https://account.test/profile?sig=CANARY </InVMArtifactsProfileBlob>`
)

func TestTheCurrentSettingsAreThoseThatTheAgentWouldChoose(t *testing.T) {
	for name, c := range map[string]struct {
		edits []string
		want  string
	}{
		"newer FastTrack":         {nil, fromFastTrack},
		"keys in another case":    {[]string{"hostGAPlugin", "HostGaPlugin", "settingsSeqNo", "SettingsSeqno"}, fromFastTrack},
		"a much later plugin":     {[]string{"1.0.8.133", "1.0.10.2"}, fromFastTrack},
		"a source of no name":     {[]string{`"FastTrack"`, "null"}, fromFastTrack},
		"FastTrack of equal age":  {[]string{"101", "100"}, fromFabric},
		"older FastTrack":         {[]string{"101", "99"}, fromFabric},
		"FastTrack with no age":   {[]string{"101", "null"}, fromFabric},
		"newer, but from Fabric":  {[]string{`"FastTrack"`, `"Fabric"`}, fromFabric},
		"an old plugin's answer":  {[]string{"1.0.8.133", "1.0.8.99", "false", `"no"`}, fromFabric},
		"a plugin of no version":  {[]string{`"1.0.8.133"`, "null"}, fromFabric},
		"a hold that is not news": {[]string{"101", "99", `"onHold": false`, `"onHold": true`}, fromFabric},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t)
			f.fastTrack(c.edits...)
			f.wantGoal(t, c.want)
		})
	}
}

func TestWhatTheAgentWouldNotEnableNowIsDeclined(t *testing.T) {
	settings := runtimeSettings(`"publicSettings": {"a": "CANARY"}`)
	for _, c := range []struct{ config, reason string }{
		{"", "not among"},
		{strings.Replace(plugin(settings), "contoso.", "contoso.x", 1), "not among"},
		{plugin(settings) + plugin(settings), "more than once"},
		{strings.Replace(plugin(settings), "enabled", "disabled", 1), "not enabled"},
		{plugin(`<DependsOn dependencyLevel="1"/>` + settings), "waits for another"},
		{plugin(`<DependsOn><DependsOnExtension handler="x"/></DependsOn>` + settings), "waits for another"},
		{plugin(`<ExtensionRuntimeSettings seqNo="1" name="x">{}</ExtensionRuntimeSettings>`), "multi-config"},
		{plugin(""), "no settings"},
		{plugin(`<RuntimeSettings seqNo="0">{"runtimeSettings": []}</RuntimeSettings>`), "no settings"},
		{plugin(runtimeSettings(`"publicSettings": null, "protectedSettings": ""`)), "no settings"},
		{plugin(runtimeSettings(`"PublicSettings": {"a": 1}`)), "no settings"},
		{strings.Replace(plugin(settings), "1.0", "1.1", 1), "malformed"},
		{strings.Replace(plugin(settings), `"3"`, `""`, 1), "malformed"},
		{plugin(settings + settings), "malformed"},
		{plugin(runtimeSettings(`"publicSettings": CANARY`)), "malformed"},
		{plugin(runtimeSettings(`"publicSettings": [1e999]`)), "malformed"},
		{plugin(runtimeSettings(`"protectedSettings": "CANARY!"`)), "malformed"},
		{plugin(runtimeSettings(`"protectedSettings": "AAAA"`)), "name no certificate"},
	} {
		f := newFake(t)
		f.config(c.config)
		f.wantDeclined(t, c.reason)
	}
	for _, c := range []struct{ text, replacement, reason string }{
		{"contoso.", "other.", "not among"},
		{"enabled", "uninstall", "not enabled"},
		{`"onHold": false`, `"onHold": true`, "on hold"},
		{`"isMultiConfig": false`, `"isMultiConfig": true`, "multi-config"},
		{`"dependsOn": []`, `"dependsOn": [{"dependencyLevel": 1}]`, "waits for another"},
		{`"settings"`, `"none"`, "no settings"},
		{`"settingsSeqNo": 4`, `"settingsSeqNo": null`, "malformed"},
		{`\"}"`, `\"} CANARY"`, "malformed"},
	} {
		f := newFake(t)
		f.fastTrack(c.text, c.replacement)
		f.wantDeclined(t, c.reason)
	}
}

func TestAFailingPluginIsDoneWithoutOnlyAfterAWhile(t *testing.T) {
	for name, fail := range map[string]func(*fake){
		"an error":   func(f *fake) { f.refuse("/vmSettings", http.StatusBadGateway, "") },
		"throttling": func(f *fake) { f.refuse("/vmSettings", http.StatusTooManyRequests, "") },
		"nonsense":   func(f *fake) { f.answer("/vmSettings", "CANARY") },
		"a cut": func(f *fake) {
			f.handle("/vmSettings", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t)
			fail(f)
			f.wantUnavailable(t, "vmSettings")
			f.client.vmSettingsOutage.since = f.client.vmSettingsOutage.since.Add(-patience)
			f.wantGoal(t, fromFabric)

			f.fastTrack()
			f.wantGoal(t, fromFastTrack)
			fail(f)
			f.wantUnavailable(t, "vmSettings")
		})
	}
}

func TestAPluginThatWantsTheGoalStateReadAgainIsNeverDoneWithout(t *testing.T) {
	f := newFake(t)
	f.refuse("/vmSettings", http.StatusGone, "")
	f.client.vmSettingsOutage.since = time.Now().Add(-patience)
	f.wantUnavailable(t, "410")
}

func TestAnUnreadyWireServerIsUnavailable(t *testing.T) {
	for _, c := range []struct{ path, body, cause string }{
		{"/machine/", "<GoalState><Container><ContainerId>c</ContainerId></Container></GoalState>", "no role instance"},
		{"/machine/", "<GoalState", "not valid XML"},
		{"/config", "<Extensions><CANARY", "malformed"},
		{"/config", "<html/>", "malformed"},
		{"/config", strings.Repeat(" ", maxAnswerSize), "larger than"},
	} {
		f := newFake(t)
		f.fastTrack()
		f.answer(c.path, c.body)
		f.wantUnavailable(t, c.cause)
	}
}

func TestThrottlingSaysHowLongToWait(t *testing.T) {
	for _, c := range []struct {
		status     int
		retryAfter string
		want       time.Duration
	}{
		{http.StatusForbidden, "", time.Second},
		{http.StatusTooManyRequests, "7", 7 * time.Second},
		{http.StatusTooManyRequests, "-7", time.Second},
		{http.StatusServiceUnavailable, "86400", time.Minute},
		{http.StatusServiceUnavailable, time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), time.Minute},
		{http.StatusInternalServerError, "", 0},
	} {
		for _, path := range []string{"/machine/", "/config", "/vmSettings", "/certificates", "/extensionArtifact"} {
			f := newFake(t)
			f.config(plugin(runtimeSettings(protectedFields("{}"))) + withProfile)
			f.answer("/extensionArtifact", "")
			f.refuse(path, c.status, c.retryAfter)
			if got := f.wantUnavailable(t, fmt.Sprint(c.status)); got != c.want || c.want > 0 && f.count(path) > 1 {
				t.Errorf("%+v from %s: waits %v after %d requests", c, path, got, f.count(path))
			}
		}
	}
}

func TestFabricsHoldIsReadFromTheProfileThroughThePlugin(t *testing.T) {
	start := func() *fake {
		f := newFake(t)
		f.config(plugin(runtimeSettings(`"publicSettings": {"from": "fabric"}`)) + withProfile)
		return f
	}
	for profile, reason := range map[string]string{
		"\x00\x00": "", "{}\x00": "", `{"onHold": false}`: "", `{"onHold": "False"}`: "",
		`{"onHold": true}` + "\x00": "are on hold", `{"onHold": "True"}`: "are on hold",
		`{"onHold": 1}`: "cannot tell", "CANARY": "cannot tell",
	} {
		f := start()
		f.answer("/extensionArtifact", profile)
		if reason == "" {
			f.wantGoal(t, fromFabric)
		} else {
			f.wantDeclined(t, reason)
		}
	}

	f := start()
	f.wantDeclined(t, "cannot tell")

	f = start()
	f.refuse("/extensionArtifact", http.StatusBadGateway, "")
	f.wantUnavailable(t, "artifacts profile")
	f.client.profileOutage.since = f.client.profileOutage.since.Add(-patience)
	f.wantDeclined(t, "cannot tell")
}

func TestProtectedSettingsAreOpenedWithTheCertificateThatTheyName(t *testing.T) {
	f := newFake(t)
	f.wantGoal(t, fromFabric)
	if f.count("/certificates") > 0 {
		t.Error("public settings alone called for certificates")
	}
	f.config(plugin(runtimeSettings(protectedFields(`{"n": 1.10}`))))
	f.wantGoal(t, `3 {"n": 1.10}`)

	f.handle("/certificates", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("x-ms-cipher-name") != "DES_EDE3_CBC" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		serveCertificates(w, r)
	})
	f.wantGoal(t, `3 {"n": 1.10}`)

	_, certificate := tenant()
	named := func(der []byte, protected string) {
		f.config(plugin(runtimeSettings(fmt.Sprintf(`"protectedSettings": %q, "protectedSettingsCertThumbprint": "%X"`, protected, sha1.Sum(der)))))
	}
	for _, keyless := range [][]byte{[]byte("not in the bundle"), transportPair.certificate} {
		named(keyless, seal([]byte("CANARY"), certificate))
		f.wantUnavailable(t, "whose key the platform did not send")
	}
	named(certificate.Raw, "AAAA")
	f.wantDeclined(t, "cannot decrypt")

	f.answer("/certificates", "<CertificateFile><Data/></CertificateFile>")
	f.wantUnavailable(t, "no certificates yet")
	f.answer("/certificates", "<CertificateFile><Format>Other</Format><Data>AAAA</Data></CertificateFile>")
	f.wantDeclined(t, "unknown format")
}

func TestRequestsGoToThePlatformAlone(t *testing.T) {
	elsewhere := newFake(t)
	f := newFake(t)
	f.goalState(elsewhere.url)
	f.wantDeclined(t, "not the WireServer's own")

	f.handle("/machine/", http.RedirectHandler(elsewhere.url+"/machine/", http.StatusFound).ServeHTTP)
	f.wantUnavailable(t, "302")
	if asked := elsewhere.count("/machine/") + elsewhere.count("/config"); asked > 0 {
		t.Errorf("the other server had %d requests", asked)
	}

	// Go exempts loopback from proxies, so here the platform has a name that only this dialer knows.
	t.Setenv("HTTP_PROXY", elsewhere.url)
	f.client.platform = newPlatform(func(string) string { return "http://platform.test/" })
	f.client.platform.web.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != "platform.test:80" {
			return nil, errors.New("dialled " + address)
		}
		return new(net.Dialer).DialContext(ctx, network, strings.TrimPrefix(f.url, "http://"))
	}
	f.goalState("http://platform.test:80") // Azure spells the port out
	f.wantGoal(t, fromFabric)
}

func TestAnEndpointThatIsNoURLIsNamed(t *testing.T) {
	f := newFake(t)
	f.client.platform.plugin = "no URL"
	f.wantDeclined(t, pluginVariable)
	f.client.platform.wire = "no URL"
	f.wantDeclined(t, wireVariable)
}

func TestAFetchEndsWithItsContext(t *testing.T) {
	f := newFake(t)
	ctx, cancel := context.WithCancel(t.Context())
	f.handle("/vmSettings", func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	if _, err := f.client.Fetch(ctx); err == nil || !says(err, context.Canceled.Error()) {
		t.Errorf("got %v", err)
	}
}

// The integration tests compare many more with what the real agent writes.
func TestPublicSettingsComeOutAsFromPython(t *testing.T) {
	for text, want := range map[string]string{
		`[1.10, 1e3, -0, -0.0, 1e15, 1e16, 0.0001, 0.00001, 12345678901234567890123]`: `[1.1,1000.0,0,-0.0,1000000000000000.0,1e+16,0.0001,1e-05,12345678901234567890123]`,
		`{"b": 1, "a": {"x": 1, "\u0078": 2.50}, "b": "1.10"}`:                        `{"a":{"x":2.5},"b":"1.10"}`,
		`null`: ``,
	} {
		if got, err := throughPython([]byte(text)); err != nil || string(got) != want {
			t.Errorf("%s gives %s, %v; want %s", text, got, err, want)
		}
	}
}
