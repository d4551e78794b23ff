package web

import (
	"cmp"
	"crypto/x509"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/text"
	"github.com/afterboot/afterboot/settings"
)

// Outside returns a client for any server, with the proxy and the authorities of the settings and the environment.
// System gives the system's authorities as they are now, in PEM. Outside does no I/O.
func Outside(s *settings.Settings, getenv func(string) string, system func() []byte) *Client {
	return &Client{
		Dial:             DialWithin(30 * time.Second),
		HeaderTimeout:    30 * time.Second,
		StallTimeout:     time.Minute,
		AskTimeout:       time.Minute,
		keepsConnections: true,
		proxy:            Proxy(s.Proxy, getenv),
		authorities:      &authorities{system: system, getenv: getenv, listed: s.CACertificates},
		transports:       map[string]*http.Transport{},
	}
}

// platformHosts are the metadata service and the WireServer, which only the VM itself can reach.
const platformHosts = "169.254.169.254,168.63.129.16"

// Proxy returns an [http.Transport]'s Proxy. The setting, unless it is empty, replaces HTTP_PROXY and HTTPS_PROXY.
// Unlike net/http it goes by the variables that it is given: the runner outlives the command whose environment counts.
func Proxy(setting string, getenv func(string) string) func(*http.Request) (*url.URL, error) {
	variable := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToLower(name))) }
	choose := (&httpproxy.Config{
		HTTPProxy:  cmp.Or(setting, variable("HTTP_PROXY")),
		HTTPSProxy: cmp.Or(setting, variable("HTTPS_PROXY")),
		NoProxy:    platformHosts + "," + variable("NO_PROXY"),
	}).ProxyFunc()
	return func(req *http.Request) (*url.URL, error) { return choose(req.URL) }
}

// authorities is where the certificate authorities come from.
type authorities struct {
	system func() []byte
	getenv func(string) string
	listed []string // caCertificates
}

// SystemAuthorities returns those of the system and of the environment, as they are now. See Outside for the arguments.
func SystemAuthorities(getenv func(string) string, system func() []byte) *x509.CertPool {
	pool, _ := (&authorities{system: system, getenv: getenv}).readAll() // only caCertificates can fail
	return pool
}

// readUsual takes only the system's bundle of all that the system has.
// That is a third of the work, and nearly always the same set.
func (a *authorities) readUsual() (*x509.CertPool, error) { return a.addTo(x509.NewCertPool()) }

// readAll adds what Go finds on the system, which it looks for only once in a process.
func (a *authorities) readAll() (*x509.CertPool, error) {
	pool, err := x509.SystemCertPool()
	if err != nil {
		return a.readUsual() // the others may be all that is needed
	}
	return a.addTo(pool)
}

// addTo passes over a variable that names nothing readable, as other programs do. A setting must hold a certificate.
func (a *authorities) addTo(pool *x509.CertPool) (*x509.CertPool, error) {
	pool.AppendCertsFromPEM(a.system())
	files := []string{a.getenv("SSL_CERT_FILE")}
	for _, dir := range filepath.SplitList(a.getenv("SSL_CERT_DIR")) {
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
	for i, item := range a.listed {
		if err := addListed(pool, item); err != nil {
			return nil, failure.New(failure.SettingsInvalid, "Give PEM text, or the path of a PEM file on the VM.",
				"caCertificates[%d] cannot be used: %v", i, err)
		}
	}
	return pool, nil
}

func addListed(pool *x509.CertPool, pemOrPath string) (err error) {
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
