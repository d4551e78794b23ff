// Package https serves and trusts a test's own certificate authority.
package https

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"

	"github.com/afterboot/afterboot/internal/sim"
)

// Serve starts a server on loopback. The caller closes it.
func Serve(authority *sim.Authority, handler http.Handler) (*httptest.Server, error) {
	certificate, err := authority.Issue("127.0.0.1", "::1", "localhost")
	if err != nil {
		return nil, err
	}
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	return server, nil
}

// Trusting returns a client's configuration that trusts this authority alone.
func Trusting(authority *sim.Authority) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority.PEM())
	return &tls.Config{RootCAs: roots}
}

// IssuePEM makes a certificate and its key for a server in another process.
func IssuePEM(authority *sim.Authority, hosts ...string) (certificate, key []byte, err error) {
	issued, err := authority.Issue(hosts...)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(issued.PrivateKey)
	certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issued.Certificate[0]})
	return certificate, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}
