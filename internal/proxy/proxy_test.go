package proxy

import (
	"net/http"
	"net/url"
	"testing"
)

// No request is made here: choosing a proxy does no I/O.
func TestThePlatformAndNoProxyAreReachedDirectly(t *testing.T) {
	choose := For("http://proxy.test:3128", func(name string) string { return map[string]string{"no_proxy": "inside.test"}[name] })
	for host, direct := range map[string]bool{"169.254.169.254": true, "168.63.129.16:32526": true, "a.inside.test": true, "outside.test": false} {
		chosen, err := choose(&http.Request{URL: &url.URL{Scheme: "http", Host: host}})
		if err != nil || (chosen == nil) != direct {
			t.Errorf("%s: got %v, %v", host, chosen, err)
		}
	}
}
