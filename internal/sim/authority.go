package sim

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"time"
)

// keyPair is a certificate and its key, which lives only in memory.
type keyPair struct {
	certificate *x509.Certificate
	key         crypto.Signer
}

// certify gives a key a certificate for a month. Without an issuer it is self-signed.
func certify(key crypto.Signer, name string, template *x509.Certificate, issuer *keyPair) (keyPair, error) {
	template.Subject.CommonName = "Afterboot simulator " + name
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().AddDate(0, 1, 0)
	issuer = cmp.Or(issuer, &keyPair{template, key})
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.certificate, key.Public(), issuer.key)
	if err != nil {
		return keyPair{}, fmt.Errorf("cannot make the certificate of the %s: %w", name, err)
	}
	certificate, err := x509.ParseCertificate(der)
	return keyPair{certificate, key}, err
}

// PEM is the certificate, as SSL_CERT_FILE and caCertificates take it.
func (p keyPair) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.certificate.Raw})
}

func (p keyPair) keyPEM() []byte {
	der, _ := x509.MarshalPKCS8PrivateKey(p.key) // it knows both RSA and P-256
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

// Authority is a certificate authority.
type Authority struct{ keyPair }

// NewAuthority makes an authority that nothing trusts yet.
func NewAuthority() (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("cannot make the authority's key: %w", err)
	}
	pair, err := certify(key, "CA", &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil)
	return &Authority{pair}, err
}

// Issue makes a server certificate and its key for host names and IP addresses.
func (a *Authority) Issue(hosts ...string) (tls.Certificate, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("cannot make a server's key: %w", err)
	}
	template := &x509.Certificate{KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	pair, err := certify(private, "server", template, &a.keyPair)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(pair.PEM(), pair.keyPEM())
}
