package trust_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/trust"
)

func parse(t *testing.T, raw string) *url.URL {
	t.Helper()
	u, err := url.Parse(raw)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func TestOnlyAzuresHostsAndListedEndpointsAreBlobStorage(t *testing.T) {
	policy := trust.Policy{StorageEndpoints: []string{"https://127.0.0.1:10000", "https://Stack.example/", "http://plain.example", "%"}}
	for raw, want := range map[string]bool{
		"https://acct.blob.core.windows.net/c/a":             true,
		"https://ACCT.Blob.Core.Windows.NET:443/c/a":         true,
		"https://acct.privatelink.blob.core.windows.net/c/a": true,
		"https://acct.blob.core.usgovcloudapi.net/c/a":       true,
		"https://acct.blob.core.chinacloudapi.cn/c/a":        true,
		"https://acct.z12.blob.storage.azure.net/c/a":        true,
		"https://127.0.0.1:10000/acct/c/a":                   true,
		"https://stack.example:443/c/a":                      true,

		"http://acct.blob.core.windows.net/c/a":                false,
		"https://acct.blob.core.windows.net:8443/c/a":          false,
		"https://blob.core.windows.net/c/a":                    false,
		"https://.blob.core.windows.net/c/a":                   false,
		"https://acctblob.core.windows.net/c/a":                false,
		"https://acct.blob.core.windows.net.other.example/c/a": false,
		"https://acct.blob.core.windows.net@other.example/c/a": false,
		"https://other.example/acct.blob.core.windows.net":     false,
		"https://other.example#.blob.core.windows.net":         false,
		"https://[::1%25a.blob.core.windows.net]/c/a":          false,
		"https://acct.file.core.windows.net/c/a":               false,
		"https://127.0.0.1:10001/acct/c/a":                     false,
		"https://sub.stack.example/c/a":                        false,
		"https://stac\u212a.example/c/a":                       false,
		"http://plain.example/c/a":                             false,
	} {
		if got := policy.IsBlob(parse(t, raw)); got != want {
			t.Errorf("IsBlob(%s) = %v", raw, got)
		}
	}
}

func TestSourcesMatchWholeHostsAndWholeSegments(t *testing.T) {
	policy := trust.Policy{Sources: []string{
		"https://Host.example/hooks/", "https://host.example:443/one/a b.sh", "https://whole.example", "http://plain.example:80/x",
	}}
	for raw, want := range map[string]bool{
		"https://host.example/hooks/a.sh?sig=x":  true,
		"https://HOST.example:443/hooks/d/a.sh":  true,
		"https://host.example/hooks":             true,
		"https://host.example/%68ooks/a..b":      true,
		"https://host.example/hooks/..a/d%2Fa":   true,
		"https://user:word@host.example/hooks/a": true,
		"https://host.example/one/a%20b.sh":      true,
		"https://whole.example":                  true,
		"https://whole.example/any/thing":        true,
		"http://plain.example/x/a":               true,

		"http://host.example/hooks/a":                false,
		"https://plain.example/x/a":                  false,
		"https://host.example:8443/hooks/a":          false,
		"https://host.example.other.example/hooks/a": false,
		"https://myhost.example/hooks/a":             false,
		"https://host.example@other.example/hooks/a": false,
		"https://host.example/":                      false,
		"https://host.example/hooks-old/a":           false,
		"https://host.example/Hooks/a":               false,
		"https://host.example//hooks/a":              false,
		"https://host.example/hooks%2Fa":             false,
		"https://host.example/x?/hooks/":             false,
		"https://host.example/one/a%20b.sh.old":      false,
		"https://host.example/hooks/..":              false,
		"https://host.example/hooks/../a":            false,
		"https://host.example/hooks/%2e%2E/a":        false,
		"https://host.example/hooks/.%2e%2Fa":        false,
		"https://host.example/hooks/%252E%252e/a":    false,
		"https://host.example/hooks/..%5Ca":          false,
		`https://host.example/hooks/d\..\..\a`:       false,
		"https://host.example/hooks/..;x/a":          false,
		"https://host.example/hooks/..%20/a":         false,
	} {
		if err := policy.Check(parse(t, raw), false); (err == nil) != want {
			t.Errorf("Check(%s) = %v", raw, err)
		}
	}
}

func TestWhatMayBeFetchedAndWhereItMayRedirect(t *testing.T) {
	const blob, web, plain = "https://acct.blob.core.windows.net/c/a", "https://web.example/a", "http://web.example/a"
	steps, script := trust.Policy{}, trust.Policy{CustomScript: true}
	listed := trust.Policy{Sources: []string{"https://web.example/"}}
	listedScript := trust.Policy{Sources: listed.Sources, CustomScript: true}
	for _, c := range []struct {
		name             string
		policy           trust.Policy
		url              string
		pinned           bool
		direct, redirect bool
	}{
		{"a blob", steps, blob, false, true, false},
		{"a blob over http", steps, "http://acct.blob.core.windows.net/c/a", false, false, false},
		{"a blob that the key opens", trust.Policy{Account: "acct"}, blob, false, true, false},
		{"another account's blob, with a SAS", trust.Policy{Account: "mine"}, blob, false, true, false},
		{"the web", steps, web, false, false, false},
		{"a pinned file", steps, web, true, true, true},
		{"a pinned file over http", steps, plain, true, true, true},
		{"a pinned local file", steps, "file:///a", true, false, false},
		{"Custom Script", script, plain, false, true, true},
		{"Custom Script by ftp", script, "ftp://web.example/a", false, false, false},
		{"Custom Script with no host", script, "https:///a", false, false, false},
		{"a listed file", listed, web, false, true, true},
		{"an unlisted blob", listed, blob, false, false, false},
		{"an unlisted pinned file", listed, plain, true, false, false},
		{"listed Custom Script", listedScript, web, false, true, true},
		{"unlisted Custom Script", listedScript, blob, false, false, false},
		{"a malformed list", trust.Policy{Sources: []string{"%", ""}}, blob, true, false, false},
	} {
		u := parse(t, c.url+"?sig=CANARY")
		direct, redirect := c.policy.Check(u, c.pinned), c.policy.CheckRedirect(u, c.pinned)
		if (direct == nil) != c.direct || (redirect == nil) != c.redirect {
			t.Errorf("%s: direct %v, redirect %v", c.name, direct, redirect)
		}
		for _, err := range []error{direct, redirect} {
			if err == nil {
				continue
			}
			if f := failure.From(err); f.Code != failure.UntrustedSource || f.Advice == "" || strings.Contains(f.Cause, "CANARY") {
				t.Errorf("%s: %+v", c.name, *f)
			}
		}
	}
}

func TestASASIsASignatureInTheQuery(t *testing.T) {
	for query, want := range map[string]bool{"sv=1&sig=a%2B": true, "SIG=a": true, "": false, "sig=": false, "xsig=a&v=sig": false} {
		if got := trust.HasSAS(parse(t, "https://h.example/sig=a?"+query)); got != want {
			t.Errorf("HasSAS(%q) = %v", query, got)
		}
	}
}

func TestDisplayLeavesOutWhatCanBeSecret(t *testing.T) {
	for raw, want := range map[string]string{
		"https://user:CANARY@h.example:8443/d%2Fa%20b?sig=CANARY#CANARY": "https://h.example:8443/d%2Fa%20b",
		"https://h.example/a&b?":                      "https://h.example/a&b",
		"https://h.example/a%3Fsv%3D1%26sig%3DCANARY": "https://h.example/a",
		"https://h.example/a.shsv=1&sp=r&sig=CANARY":  "https://h.example/a.shsv=1",
		"https://user:CANARY#x@h.example/a":           "(a malformed URL)",
		"user:CANARY@h.example/a":                     "(a malformed URL)",
		"https://h.example/%zz?sig=CANARY":            "(a malformed URL)",
	} {
		if got := trust.Display(raw); got != want {
			t.Errorf("Display(%s) = %s, want %s", raw, got, want)
		}
	}
}
