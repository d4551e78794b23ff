package wait

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/afterboot/afterboot/internal/vmkey"
)

const callbackPath = "/answer"

// endpoint is the callback as the receiver was told of it. It holds nothing secret.
type endpoint struct {
	URL         string `json:"url"`
	Port        int    `json:"port"`
	Certificate []byte `json:"certificate"` // DER
}

func (e endpoint) pem() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: e.Certificate}))
}

func (e entry) token(key vmkey.Key) string { return key.Sum("callback token", e.ID) }

func (e entry) privateKey(key vmkey.Key) (*ecdsa.PrivateKey, error) {
	scalar := sha256.Sum256([]byte(key.Sum("callback key", e.ID)))
	scalar[0] &= 0x7f // below the curve's order
	return ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar[:])
}

// newEndpoint makes a self-signed certificate for host and the node's addresses. It is no
// authority, so a receiver that trusts it trusts nothing else by it.
func (e entry) newEndpoint(host string, port int, private *ecdsa.PrivateKey) (endpoint, error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Afterboot wait " + e.ID},
		// This machine's clock may be years off, and a wait need have no end. The key is of no use once it is over.
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), // RFC 5280's "no expiry"
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	for _, name := range slices.Compact(append([]string{host}, e.Node.Addresses...)) {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	u := url.URL{Scheme: "https", Host: net.JoinHostPort(host, strconv.Itoa(port)), Path: callbackPath}
	return endpoint{URL: u.String(), Port: port, Certificate: certificate}, err
}
