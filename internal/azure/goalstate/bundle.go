package goalstate

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"encoding/pem"
	"fmt"

	legacypkcs12 "golang.org/x/crypto/pkcs12"
	"software.sslmate.com/src/go-pkcs12"
)

const certificateBlock = "CERTIFICATE"

func findKey(bundle []byte, thumbprint [sha1.Size]byte) (*rsa.PrivateKey, error) {
	blocks, err := openBundle(bundle)
	if err != nil {
		return nil, decline("cannot read the certificates: %v", err)
	}
	var certificate []byte
	for _, block := range blocks {
		if block.Type == certificateBlock && sha1.Sum(block.Bytes) == thumbprint {
			certificate = block.Bytes
		}
	}
	for _, block := range blocks {
		// The certificate is searched, not parsed: Go refuses some that openssl and the agent accept.
		key, err := x509.ParsePKCS1PrivateKey(block.Bytes)
		if err == nil && bytes.Contains(certificate, key.N.Bytes()) {
			return key, nil
		}
	}
	return nil, fmt.Errorf("the protected settings need certificate %X, whose key the platform did not send", thumbprint)
}

// openBundle returns the certificates and keys in PKCS #12. No one decoder takes all that openssl does for the agent.
func openBundle(bundle []byte) ([]*pem.Block, error) {
	// Any cipher and several keys, but none of the attributes that Windows adds.
	blocks, err := pkcs12.ToPEM(bundle, "") //nolint:staticcheck // its successor refuses a bundle with several keys
	if err == nil {
		return blocks, nil
	}
	// Any attribute and several keys, but not AES.
	if blocks, err := legacypkcs12.ToPEM(bundle, ""); err == nil {
		return blocks, nil
	}
	// Any cipher and any attribute, but one key.
	if key, first, others, err := pkcs12.DecodeChain(bundle, ""); err == nil {
		return blocksOf(key, append(others, first)), nil
	}
	return nil, err
}

func blocksOf(key crypto.PrivateKey, certificates []*x509.Certificate) (blocks []*pem.Block) {
	if key, isRSA := key.(*rsa.PrivateKey); isRSA {
		blocks = append(blocks, &pem.Block{Bytes: x509.MarshalPKCS1PrivateKey(key)})
	}
	for _, certificate := range certificates {
		blocks = append(blocks, &pem.Block{Type: certificateBlock, Bytes: certificate.Raw})
	}
	return blocks
}
