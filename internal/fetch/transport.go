package fetch

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/proxy"
	"github.com/afterboot/afterboot/internal/text"
	"github.com/afterboot/afterboot/settings"
)

// NewTransport returns a transport with the proxy and the certificate authorities of the settings
// and the environment. It bounds every wait up to an answer's headers, and decompresses nothing.
func NewTransport(s *settings.Settings, getenv func(string) string) (*http.Transport, error) {
	return newTransport(s, getenv, systemAuthorities())
}

func newTransport(s *settings.Settings, getenv func(string) string, system *x509.CertPool) (*http.Transport, error) {
	roots, err := authorities(system, s.CACertificates, getenv)
	if err != nil {
		return nil, err
	}
	return &http.Transport{
		Proxy:                  proxy.For(s.Proxy, getenv),
		OnProxyConnectResponse: checkTunnel,
		DialContext:            (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSClientConfig:        &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    15 * time.Second,
		ResponseHeaderTimeout:  30 * time.Second,
		IdleConnTimeout:        30 * time.Second,
		MaxIdleConnsPerHost:    maxFiles,
		DisableCompression:     true, // a hash is of the bytes as they are stored
	}, nil
}

// sharedTransport builds the transport at the first request, since loading authorities takes time.
// It remembers no failure: a step may yet write a file that caCertificates names.
func (f *Fetcher) sharedTransport() (transport *http.Transport, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.transport == nil {
		f.transport, err = newTransport(f.config.Settings, f.config.Getenv, bundledAuthorities(f.config.Machine))
	}
	return f.transport, err
}

// renewTransport returns a transport to try instead of one whose request ended in err, or nil.
// There is one if a server was not trusted and there are other authorities by now, as when a step adds one.
func (f *Fetcher) renewTransport(used *http.Transport, err error) *http.Transport {
	if _, distrusted := errors.AsType[*tls.CertificateVerificationError](err); !distrusted {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.transport != used {
		return f.transport
	}
	system := systemAuthorities()
	system.AppendCertsFromPEM(f.config.Machine.Authorities())
	roots, err := authorities(system, f.config.Settings.CACertificates, f.config.Getenv)
	if err != nil || roots.Equal(used.TLSClientConfig.RootCAs) {
		return nil
	}
	used.CloseIdleConnections()
	f.transport = used.Clone()
	f.transport.TLSClientConfig.RootCAs = roots
	return f.transport
}

// proxyRefusal is the status with which a proxy declined to open a tunnel.
type proxyRefusal int

func (p proxyRefusal) Error() string { return "the proxy answered " + StatusText(int(p)) }

func checkTunnel(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
	if resp.StatusCode != http.StatusOK {
		return proxyRefusal(resp.StatusCode)
	}
	return nil
}

// systemAuthorities returns those that the system had when this process first asked.
func systemAuthorities() *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil {
		return x509.NewCertPool() // the others may be all that is needed
	}
	return pool
}

// bundledAuthorities reads only the system's bundle, which is a third of the work
// and nearly always the same set. Where it is not, renewTransport finds the rest.
func bundledAuthorities(machine host.Network) *x509.CertPool {
	if pool := x509.NewCertPool(); pool.AppendCertsFromPEM(machine.Authorities()) {
		return pool
	}
	return systemAuthorities()
}

// authorities adds to the system's. A variable that names nothing readable is passed over, as other
// programs do, but a setting must hold a certificate.
func authorities(pool *x509.CertPool, certificates []string, getenv func(string) string) (*x509.CertPool, error) {
	files := []string{getenv("SSL_CERT_FILE")}
	for _, dir := range filepath.SplitList(getenv("SSL_CERT_DIR")) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	for _, file := range files {
		if pem, err := os.ReadFile(file); err == nil {
			pool.AppendCertsFromPEM(pem)
		}
	}
	for i, item := range certificates {
		if err := addAuthority(pool, item); err != nil {
			return nil, failure.New(failure.SettingsInvalid, "Give PEM text, or the path of a PEM file on the VM.",
				"caCertificates[%d] cannot be used: %v", i, err)
		}
	}
	return pool, nil
}

func addAuthority(pool *x509.CertPool, pemOrPath string) (err error) {
	pem := []byte(pemOrPath)
	if !strings.Contains(pemOrPath, "-----BEGIN") {
		if pem, err = os.ReadFile(pemOrPath); err != nil {
			return cmp.Or(errors.Unwrap(err), err) // without the value, which may be protected
		}
	}
	if pem, err = text.ToUTF8(pem); err != nil {
		return err
	}
	if !pool.AppendCertsFromPEM(pem) {
		return errors.New("it holds no PEM certificate")
	}
	return nil
}
