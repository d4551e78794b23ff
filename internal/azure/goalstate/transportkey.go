package goalstate

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"runtime"
	"sync"
	"time"
)

// transportKey is the key to which the WireServer encrypts the VM's certificates.
// Its other fields may be read once ready is closed.
type transportKey struct {
	ready       chan struct{}
	private     *rsa.PrivateKey
	certificate []byte
	err         error
}

// newTransportKey races two searches for a key where there are cores for them, because the time that
// one takes is a matter of luck, and is most of the wait for the first step.
func newTransportKey() *transportKey {
	k := &transportKey{ready: make(chan struct{})}
	var winner sync.Once
	for range min(runtime.GOMAXPROCS(0), 2) {
		go func() {
			key, err := rsa.GenerateKey(rand.Reader, 2048)
			winner.Do(func() {
				defer close(k.ready)
				if k.private, k.err = key, err; err == nil {
					k.certificate, k.err = selfSign(key)
				}
			})
		}()
	}
	return k
}

func selfSign(key *rsa.PrivateKey) ([]byte, error) {
	keyID := sha1.Sum(x509.MarshalPKCS1PublicKey(&key.PublicKey)) // the answer names its recipient by this
	template := &x509.Certificate{
		Subject:      pkix.Name{CommonName: "LinuxTransport"},
		SubjectKeyId: keyID[:],
		NotBefore:    time.Now().AddDate(0, 0, -1), // the clock may not be set yet
		NotAfter:     time.Now().AddDate(2, 0, 0),
	}
	return x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
}
