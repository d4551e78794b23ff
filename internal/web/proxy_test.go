package web

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/native"
)

// No request is made here: choosing a proxy does no I/O.
func TestThePlatformAndNoProxyAreReachedDirectly(t *testing.T) {
	choose := Proxy("http://proxy.test:3128", func(name string) string { return map[string]string{"no_proxy": "inside.test"}[name] })
	for host, direct := range map[string]bool{"169.254.169.254": true, "168.63.129.16:32526": true, "a.inside.test": true, "outside.test": false} {
		chosen, err := choose(&http.Request{URL: &url.URL{Scheme: "http", Host: host}})
		if err != nil || (chosen == nil) != direct {
			t.Errorf("%s: got %v, %v", host, chosen, err)
		}
	}
}

func TestTheProxySettingComesBeforeTheVariables(t *testing.T) {
	for _, c := range []struct {
		setting, uri, want string
		env                map[string]string
	}{
		{"", "https://files.test", "", nil},
		{"", "https://files.test", "secure.test", map[string]string{"https_proxy": "secure.test", "HTTP_PROXY": "plain.test"}},
		{"", "http://files.test", "plain.test", map[string]string{"https_proxy": "secure.test", "HTTP_PROXY": "plain.test"}},
		{"", "https://a.files.test", "", map[string]string{"HTTPS_PROXY": "secure.test", "no_proxy": ".files.test"}},
		{"http://set.test", "https://files.test", "set.test", map[string]string{"HTTPS_PROXY": "secure.test"}},
		{"http://set.test", "http://files.test", "set.test", nil},
		{"http://set.test", "https://files", native.Pick("set.test", ""), map[string]string{"NO_PROXY": "<local>"}},
		{"http://set.test", "https://files.test", "set.test", map[string]string{"NO_PROXY": "<local>"}},
		{"http://set.test", "https://files.test", "", map[string]string{"NO_PROXY": "files.test"}},
	} {
		choose := Proxy(c.setting, func(name string) string { return c.env[name] })
		var got string
		if proxy := must(choose(must(http.NewRequest(http.MethodGet, c.uri, nil)))); proxy != nil {
			got = proxy.Host
		}
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

// Go never uses a proxy for loopback, so a request could not show this.
func TestThePlatformProfileHasNoProxy(t *testing.T) {
	if must(Platform().transportFor("host")).Proxy != nil {
		t.Error("the transport has a proxy")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
