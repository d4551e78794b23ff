package goalstate

import (
	"bytes"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/cms"
	"github.com/afterboot/afterboot/internal/text"
	legacypkcs12 "golang.org/x/crypto/pkcs12"
	"software.sslmate.com/src/go-pkcs12"
)

// open returns the order's protected section, if it has one.
func (c *Client) open(ctx context.Context, vm instance, o order) ([]byte, error) {
	if len(o.protected) == 0 {
		return nil, nil
	}
	thumbprint, err := hex.DecodeString(o.thumbprint)
	if err != nil || len(thumbprint) != sha1.Size {
		return nil, decline("the protected settings name no certificate")
	}
	bundle, err := c.certificates(ctx, vm)
	if err != nil {
		return nil, err
	}
	key, err := findKey(bundle, [sha1.Size]byte(thumbprint))
	if err != nil {
		return nil, err
	}
	plain, err := cms.Decrypt(o.protected, key)
	if err != nil {
		return nil, decline("cannot decrypt the protected section with certificate %X: %v", thumbprint, err)
	}
	return plain, nil
}

// certificates returns the VM's certificates and their keys as PKCS #12.
func (c *Client) certificates(ctx context.Context, vm instance) ([]byte, error) {
	if vm.Certificates == "" {
		return nil, errors.New("the goal state has no certificates yet")
	}
	if c.transportKey == nil {
		select {
		case c.transportKey = <-c.keys:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if c.transportKey.err != nil {
		return nil, decline("cannot make a transport key: %v", c.transportKey.err)
	}
	bundle, err := c.certificatesIn(ctx, vm, "AES128_CBC")
	if err == nil || waitAfter(err) > 0 {
		return bundle, err
	}
	return c.certificatesIn(ctx, vm, "DES_EDE3_CBC") // all that an older host knows
}

func (c *Client) certificatesIn(ctx context.Context, vm instance, cipher string) ([]byte, error) {
	header := http.Header{"X-Ms-Cipher-Name": {cipher}}
	header.Set("x-ms-guest-agent-public-x509-cert", base64.StdEncoding.EncodeToString(c.transportKey.certificate))
	body, err := c.platform.fromWire(ctx, "the certificates", vm.Certificates, header)
	if err != nil {
		return nil, err
	}
	var file struct{ Format, Data string }
	if xml.Unmarshal(body, &file) != nil {
		return nil, errors.New("cannot read the certificates: they are not valid XML")
	}
	if file.Format != "" && file.Format != "Pkcs7BlobWithPfxContents" {
		return nil, decline("the certificates have the unknown format %q", file.Format)
	}
	if strings.TrimSpace(file.Data) == "" {
		return nil, errors.New("the goal state has no certificates yet")
	}
	sealed, isBase64 := text.FromBase64(file.Data)
	if !isBase64 {
		return nil, errors.New("cannot read the certificates: they are not base64")
	}
	bundle, err := cms.Decrypt(sealed, c.transportKey.private)
	if err != nil {
		return nil, fmt.Errorf("cannot decrypt the certificates' envelope: %w", err)
	}
	return bundle, nil
}

// transportKey is the key to which the WireServer encrypts the VM's certificates, or why there is none.
type transportKey struct {
	private     *rsa.PrivateKey
	certificate []byte
	err         error
}

// searchForKeys races two searches where there are cores for them, because the time that
// one takes is a matter of luck, and is most of the wait for the first step.
func searchForKeys() <-chan *transportKey {
	found := make(chan *transportKey, min(runtime.GOMAXPROCS(0), 2))
	for range cap(found) {
		go func() { found <- newTransportKey() }()
	}
	return found
}

func newTransportKey() *transportKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return &transportKey{err: err}
	}
	keyID := sha1.Sum(x509.MarshalPKCS1PublicKey(&key.PublicKey)) // the answer names its recipient by this
	template := &x509.Certificate{
		Subject:      pkix.Name{CommonName: "LinuxTransport"},
		SubjectKeyId: keyID[:],
		NotBefore:    time.Now().AddDate(0, 0, -1), // the clock may not be set yet
		NotAfter:     time.Now().AddDate(2, 0, 0),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return &transportKey{key, certificate, err}
}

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
