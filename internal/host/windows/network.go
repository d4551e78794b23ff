//go:build windows

package windows

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/host"
)

// Authorities names no files. Package web asks the certificate store.
func (*machine) Authorities() (bundle string, folders []string) { return "", nil }

// AgentProxy returns the one for all services, which `netsh winhttp set proxy` sets. The agent has none of its own.
func (*machine) AgentProxy(env host.Env) (proxy, direct string) {
	if env.NamesProxy() {
		return "", ""
	}
	servers, bypass := winHTTPProxy()
	if proxy = proxyForHTTPS(servers); proxy == "" {
		return "", ""
	}
	return proxy, asNoProxy(bypass)
}

// winHTTPProxyInfo is WINHTTP_PROXY_INFO.
type winHTTPProxyInfo struct {
	access          uint32
	servers, bypass *uint16
}

const namedProxy = 3

var winHTTP = windows.NewLazySystemDLL("winhttp.dll")

func winHTTPProxy() (servers, bypass string) {
	get := winHTTP.NewProc("WinHttpGetDefaultProxyConfiguration")
	if get.Find() != nil {
		return "", ""
	}
	var info winHTTPProxyInfo
	if ok, _, _ := get.Call(uintptr(unsafe.Pointer(&info))); ok == 0 || info.access != namedProxy {
		return "", ""
	}
	take := func(text *uint16) string {
		defer windows.LocalFree(windows.Handle(unsafe.Pointer(text))) //nolint:errcheck // which is GlobalFree too, and takes nil
		return windows.UTF16PtrToString(text)
	}
	return take(info.servers), take(info.bypass)
}

func proxyItems(list string) []string {
	return strings.Fields(strings.NewReplacer(";", " ", ",", " ").Replace(strings.ToLower(list)))
}

// proxyForHTTPS takes HOST:PORT, or a list such as http=HOST:PORT;https=HOST:PORT.
func proxyForHTTPS(servers string) string {
	var general, own string
	for _, item := range proxyItems(servers) {
		if server, isOwn := strings.CutPrefix(item, "https="); isOwn {
			own = cmp.Or(own, server)
		} else if !strings.Contains(item, "=") {
			general = cmp.Or(general, item)
		}
	}
	server := cmp.Or(own, general)
	if !strings.Contains(server, "://") {
		server = "http://" + server
	}
	if parsed, err := url.Parse(server); err != nil || parsed.Hostname() == "" {
		return ""
	}
	return server
}

// asNoProxy leaves out a name with a star that is not at its start, as NO_PROXY has no such pattern.
func asNoProxy(bypass string) string {
	var direct []string
	for _, item := range proxyItems(bypass) {
		item = strings.TrimPrefix(strings.TrimPrefix(item, "http://"), "https://")
		name := strings.TrimPrefix(item, "*")
		switch network, isNetwork := networkOf(item); {
		case item == "*":
			return item
		case isNetwork:
			direct = append(direct, network.String())
		case !strings.Contains(name, "*"):
			direct = append(direct, name)
		}
	}
	return strings.Join(direct, ",")
}

// networkOf reads 10.1.* and 10.1.*.* as 10.1.0.0/16.
func networkOf(pattern string) (network netip.Prefix, isNetwork bool) {
	start, rest, hasStar := strings.Cut(pattern, ".*")
	numbers := strings.Count(start, ".") + 1
	if !hasStar || numbers > 3 || strings.Trim(rest, ".*") != "" {
		return network, false
	}
	network, err := netip.ParsePrefix(fmt.Sprintf("%s%s/%d", start, strings.Repeat(".0", 4-numbers), 8*numbers))
	return network, err == nil
}
