package host

import (
	"slices"
	"strings"
)

// WithProxy sets both spellings of the proxy variables, as tools disagree about which they read.
// A step's own value, in either spelling, wins over proxy. If proxy is "" nothing changes.
func (e Env) WithProxy(proxy string, own map[string]string) Env {
	if proxy == "" {
		return e
	}
	for name, twin := range map[string]string{
		"http_proxy": "HTTP_PROXY", "HTTP_PROXY": "http_proxy",
		"https_proxy": "HTTPS_PROXY", "HTTPS_PROXY": "https_proxy",
	} {
		_, ownsName := own[name]
		twinsValue, ownsTwin := own[twin]
		switch {
		case ownsName:
		case ownsTwin:
			e = e.With(name, twinsValue)
		default:
			e = e.With(name, proxy)
		}
	}
	direct := e.directHosts()
	return e.With("no_proxy", direct).With("NO_PROXY", direct)
}

// NamesProxy reports whether one of the proxy variables has a value.
func (e Env) NamesProxy() bool {
	return e.Get("HTTPS_PROXY")+e.Get("https_proxy")+e.Get("HTTP_PROXY")+e.Get("http_proxy") != ""
}

// WithDirect adds hosts, with commas between, to those that are behind no proxy.
func (e Env) WithDirect(hosts string) Env {
	if hosts == "" {
		return e
	}
	return e.With("NO_PROXY", strings.TrimPrefix(e.Get("NO_PROXY")+","+hosts, ","))
}

// directHosts adds Azure's own addresses, which are never behind a proxy, to those that e names.
func (e Env) directHosts() string {
	direct := []string{"localhost", "127.0.0.1", "169.254.169.254", "168.63.129.16"}
	for entry := range strings.SplitSeq(e.Get("NO_PROXY")+","+e.Get("no_proxy"), ",") {
		if entry == "*" { // which means every host only if it stands alone
			return entry
		}
		if entry != "" && !slices.Contains(direct, entry) {
			direct = append(direct, entry)
		}
	}
	return strings.Join(direct, ",")
}
