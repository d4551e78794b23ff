package sim

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/smallstep/pkcs7"

	"github.com/afterboot/afterboot/internal/cms"
)

// The library takes its cipher from a variable, and its default, single DES, is not one of Azure's.
func init() { pkcs7.ContentEncryptionAlgorithm = pkcs7.EncryptionAlgorithmAES256CBC }

// Tenant is the certificate to which Azure encrypts a VM's protected settings.
type Tenant struct{ keyPair }

// NewTenant makes a self-signed RSA certificate.
func NewTenant() (*Tenant, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, fmt.Errorf("cannot make the tenant's key: %w", err)
	}
	// Azure's has this as a domain component of its subject.
	mark := pkix.AttributeTypeAndValue{Type: asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 25}, Value: cms.PlatformSubject}
	subject := pkix.Name{ExtraNames: []pkix.AttributeTypeAndValue{mark}}
	pair, err := certify(key, "tenant", &x509.Certificate{Subject: subject, KeyUsage: x509.KeyUsageKeyEncipherment}, nil)
	return &Tenant{pair}, err
}

// Thumbprint names the certificate in settings and on disk.
func (t *Tenant) Thumbprint() string { return fmt.Sprintf("%X", sha1.Sum(t.certificate.Raw)) }

// WriteFiles leaves <THUMBPRINT>.crt and .prv in dir as the agent does, with the attribute text
// that openssl puts before each.
func (t *Tenant) WriteFiles(dir string) error {
	const attributes = "Bag Attributes\n    localKeyID: 01 00 00 00 \n"
	base := filepath.Join(dir, t.Thumbprint())
	return errors.Join(
		os.WriteFile(base+".crt", append([]byte(attributes), t.PEM()...), 0o600),
		os.WriteFile(base+".prv", append([]byte(attributes), t.keyPEM()...), 0o600),
	)
}

// Seal encrypts to the certificate as CMS EnvelopedData, differently each time.
func (t *Tenant) Seal(plain []byte) ([]byte, error) {
	// The library pads in place, which would write into the caller's spare capacity.
	sealed, err := pkcs7.Encrypt(plain[:len(plain):len(plain)], []*x509.Certificate{t.certificate})
	if err != nil {
		return nil, fmt.Errorf("cannot seal protected settings: %w", err)
	}
	return sealed, nil
}

// SettingsFile is the content of an N.settings file. Public is JSON; either section may be empty.
func (t *Tenant) SettingsFile(public, protected []byte) ([]byte, error) {
	type handlerSettings struct {
		Public     json.RawMessage `json:"publicSettings"`
		Protected  []byte          `json:"protectedSettings"`
		Thumbprint *string         `json:"protectedSettingsCertThumbprint"`
	}
	var s handlerSettings
	if len(public) > 0 {
		s.Public = public
	}
	if len(protected) > 0 {
		sealed, err := t.Seal(protected)
		if err != nil {
			return nil, err
		}
		s.Protected, s.Thumbprint = sealed, new(t.Thumbprint())
	}
	file, err := json.Marshal(map[string][]map[string]handlerSettings{"runtimeSettings": {{"handlerSettings": s}}})
	if err != nil {
		return nil, fmt.Errorf("cannot encode public settings: %w", err)
	}
	return file, nil
}
