package cms

import (
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
)

// PlatformSubject marks the certificate that Azure makes for one VM's protected settings.
// The others are the owner's, who may share their keys between machines, or take them away.
const PlatformSubject = "Windows Azure CRP Certificate Generator"

// AdviceCertificate goes with a failure to get a certificate's key.
const AdviceCertificate = "Check the guest agent's log for a failed certificate download, then restart the agent or reapply the VM."

// ReadKey returns the key of a certificate from the folder in which the guest agent keeps keys as files.
func ReadKey(certDir, thumbprint string) (crypto.Decrypter, error) {
	data, err := os.ReadFile(filepath.Join(certDir, thumbprint+".prv"))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, failure.New(failure.CertificateMissing, AdviceCertificate,
			"the key of certificate %s, which opens the protected settings, is not in %s", thumbprint, certDir)
	case err != nil:
		return nil, failure.New(failure.CertificateMissing, AdviceCertificate,
			"cannot read the key of certificate %s: %v", thumbprint, err)
	}
	block, rest := pem.Decode(data)
	for block != nil && !strings.HasSuffix(block.Type, "PRIVATE KEY") {
		block, rest = pem.Decode(rest)
	}
	if block == nil {
		return nil, failure.New(failure.CertificateMissing, AdviceCertificate,
			"the key of certificate %s in %s is empty or half-written", thumbprint, certDir)
	}
	if key, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
		return key, nil
	}
	parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	if key, ok := parsed.(*rsa.PrivateKey); err == nil && ok {
		return key, nil
	}
	return nil, failure.New(failure.DecryptionFailed, AdviceCertificate,
		"the key of certificate %s in %s is not an unencrypted RSA key", thumbprint, certDir)
}
