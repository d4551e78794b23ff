package web

import (
	"cmp"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/text"
)

// authorities is where the certificate authorities come from.
type authorities struct {
	system func() []byte
	getenv func(string) string
	listed []string // caCertificates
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
