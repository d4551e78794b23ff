package fetch

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// behindProxy returns a file that only the proxy can reach, under a name that the test certificate has.
func behindProxy(b *bed) (*server, settings.File) {
	proxy := b.servePlain()
	b.settings.Proxy = strings.Replace(proxy.URL, "//", "//user:canary@", 1)
	b.settings.TrustedSources, b.settings.StorageEndpoints = nil, []string{"https://example.com"}
	return proxy, settings.File{URI: "https://example.com/c/a"}
}

// tunnelTo is a proxy that connects every client to one server, whatever it asks for.
func tunnelTo(s *server) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		upstream := must(net.Dial("tcp", s.Listener.Addr().String()))
		client, _, err := http.NewResponseController(w).Hijack()
		check(err)
		defer client.Close()
		must(io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"))
		go func() {
			defer upstream.Close()
			_, _ = io.Copy(upstream, client)
		}()
		_, _ = io.Copy(client, upstream)
	}
}

func TestADownloadGoesThroughTheProxyAndWaitsForIt(t *testing.T) {
	b := newBed(t)
	proxy, file := behindProxy(b)
	proxy.answer(refuse(502, ""), tunnelTo(b.blobs))
	b.wantContent(file, "hello")
	b.wantFailure(b.obstacles()[0], failure.DownloadFailed, "the proxy answered 502")
	const login = "Basic dXNlcjpjYW5hcnk="
	want(t, proxy.sent("Proxy-Authorization", "Authorization"), login, login)
	want(t, b.blobs.sent("Proxy-Authorization", "Authorization"), "Bearer "+someToken)
}

func TestAProxysRefusalFailsAtOnce(t *testing.T) {
	b := newBed(t)
	proxy, file := behindProxy(b)
	proxy.answer(refuse(407, ""))
	b.wantRefusal(file, failure.DownloadFailed, "the proxy answered 407", "password")
	b.wantRefusal(pinned(settings.File{URI: "http://example.com/a"}, ""), failure.DownloadFailed, "the proxy answered 407")
}

func TestAnAuthorityMayComeFromSettingsOrVariables(t *testing.T) {
	for name, give := range map[string]func(b *bed, path string){
		"path": func(b *bed, path string) { b.settings.CACertificates = []string{path} },
		"file": func(b *bed, path string) { b.env["SSL_CERT_FILE"] = path },
		"folders": func(b *bed, path string) {
			b.env["SSL_CERT_DIR"] = path + ".missing" + string(filepath.ListSeparator) + filepath.Dir(path)
		},
		"saved on Windows": func(b *bed, path string) {
			check(os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(b.web.authority(), "\n", "\r\n")), 0o600))
			b.settings.CACertificates = []string{path}
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.settings.CACertificates = nil
			b.wantRefusal(b.blobs.file("c/a"+someSAS), failure.DownloadFailed, "unknown authority", "caCertificates")
			path := filepath.Join(t.TempDir(), "ca.pem")
			check(os.WriteFile(path, []byte(b.web.authority()), 0o600))
			give(b, path)
			b.wantContent(b.blobs.file("c/a"), "hello")
		})
	}
}

func TestAnUnusableAuthorityIsNamedAndReadAgainNextTime(t *testing.T) {
	b := newBed(t)
	path := filepath.Join(t.TempDir(), "canary.pem")
	b.settings.CACertificates = []string{path}
	f := b.fetcher()
	_, err := f.Read(t.Context(), b.web.file("a"), nil)
	b.wantFailure(err, failure.SettingsInvalid, "caCertificates[0]", native.NotFound)

	check(os.WriteFile(path, []byte("text"), 0o600))
	_, err = f.Read(t.Context(), b.web.file("a"), nil)
	b.wantFailure(err, failure.SettingsInvalid, "no PEM certificate")

	check(os.WriteFile(path, []byte(b.web.authority()), 0o600))
	if _, err := f.Read(t.Context(), b.web.file("a"), nil); err != nil {
		t.Error(err)
	}
}

func TestHTTPSToAPlainPortFailsAtOnce(t *testing.T) {
	b := newBed(t)
	b.useCustomScript()
	plain := b.servePlain()
	b.wantRefusal(settings.File{URI: strings.Replace(plain.URL, "http:", "https:", 1)}, failure.DownloadFailed, "scheme")
	b.wantContent(plain.file("a"), "hello")
}
