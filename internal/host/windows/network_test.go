//go:build windows

package windows

import "testing"

func TestTheProxyForHTTPSIsTakenFromTheMachinesList(t *testing.T) {
	for servers, want := range map[string]string{
		"": "", "Proxy:8080": "http://proxy:8080", "http://proxy": "http://proxy", "a:1 b:2": "http://a:1",
		"http=a:1;https=b:2;socks=c:3": "http://b:2", "a:1;https=b:2": "http://b:2", "http=a:1": "", "a:b": "",
	} {
		if got := proxyForHTTPS(servers); got != want {
			t.Errorf("%q gave %q, want %q", servers, got, want)
		}
	}
}

func TestTheBypassListIsSpeltAsNoProxy(t *testing.T) {
	for bypass, want := range map[string]string{
		"": "", "a;*": "*", "<local>;*.Contoso.com; files https://*b.test": "<local>,.contoso.com,files,b.test",
		"10.*;192.168.*.*;172.16.1.*;10.0.0.4": "10.0.0.0/8,192.168.0.0/16,172.16.1.0/24,10.0.0.4", "web*;10.*.1;a.*;1.2.3.4.*": "",
	} {
		if got := asNoProxy(bypass); got != want {
			t.Errorf("%q gave %q, want %q", bypass, got, want)
		}
	}
}
