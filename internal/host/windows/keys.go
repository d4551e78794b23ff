//go:build windows

package windows

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/cms"
	"github.com/afterboot/afterboot/internal/failure"
)

// storeName is where the guest agent imports certificates, as a person would look for it.
const storeName = `LocalMachine\My`

func (*machine) Key(_, thumbprint string) (crypto.Decrypter, error) {
	key := &storedKey{thumbprint: thumbprint}
	err := withCertificate(thumbprint, func(certificate *windows.CertContext) (err error) {
		bits := certificate.CertInfo.SubjectPublicKeyInfo.PublicKey
		if key.public, err = x509.ParsePKCS1PublicKey(bytes.Clone(unsafe.Slice(bits.Data, bits.Size))); err != nil {
			return failure.New(failure.DecryptionFailed, cms.AdviceCertificate, "the key of certificate %s in %s is not an RSA key", thumbprint, storeName)
		}
		return withPrivateKey(certificate, windows.CRYPT_ACQUIRE_ALLOW_NCRYPT_KEY_FLAG, func(decrypter) error { return nil })
	})
	if err != nil {
		return nil, err
	}
	return key, nil
}

// AgentCertificates has Azure's own alone. The store's others belong to programs that renew and delete them.
func (*machine) AgentCertificates() (certDir string, thumbprints []string) {
	made := map[string]int64{}
	for certificate, err := range certificates() {
		if err != nil {
			break // a machine need not have the store
		}
		if info := certificate.CertInfo; bytes.Contains(unsafe.Slice(info.Subject.Data, info.Subject.Size), []byte(cms.PlatformSubject)) {
			made[thumbprintOf(certificate)] = info.NotBefore.Nanoseconds()
		}
	}
	return "", slices.SortedFunc(maps.Keys(made), func(a, b string) int { return cmp.Or(cmp.Compare(made[b], made[a]), cmp.Compare(a, b)) })
}

// storedKey never leaves its provider. It holds no handle between calls, as a crypto.Decrypter is never closed.
type storedKey struct {
	thumbprint string
	public     *rsa.PublicKey
}

func (k *storedKey) Public() crypto.PublicKey { return k.public }

// Decrypt undoes OAEP if the options are those of OAEP, and PKCS #1 v1.5 otherwise.
func (k *storedKey) Decrypt(_ io.Reader, encrypted []byte, options crypto.DecrypterOpts) (plain []byte, err error) {
	if len(encrypted) != k.public.Size() {
		return nil, rsa.ErrDecryption
	}
	oaep, _ := options.(*rsa.OAEPOptions)
	var order uint32 = windows.CRYPT_ACQUIRE_ALLOW_NCRYPT_KEY_FLAG
	if !capiCanUndo(oaep) {
		order = windows.CRYPT_ACQUIRE_PREFER_NCRYPT_KEY_FLAG // CNG can open most keys of CAPI too
	}
	err = withCertificate(k.thumbprint, func(certificate *windows.CertContext) error {
		return withPrivateKey(certificate, order, func(key decrypter) (err error) {
			plain, err = key.decrypt(encrypted, oaep)
			return err
		})
	})
	return plain, err
}

// certificates yields those of the store, each for the length of its turn. Go's parser is not asked, as it refuses some that work.
func certificates() iter.Seq2[*windows.CertContext, error] {
	return func(yield func(*windows.CertContext, error) bool) {
		const flags = windows.CERT_SYSTEM_STORE_LOCAL_MACHINE | windows.CERT_STORE_READONLY_FLAG | windows.CERT_STORE_ENUM_ARCHIVED_FLAG
		store, err := windows.CertOpenStore(windows.CERT_STORE_PROV_SYSTEM, 0, 0, flags, uintptr(unsafe.Pointer(&personalStore[0])))
		if err != nil {
			yield(nil, err)
			return
		}
		defer func() { _ = windows.CertCloseStore(store, 0) }() // nothing was written
		var certificate *windows.CertContext
		for {
			// The call frees the certificate that it is given, and fails after the last.
			if certificate, err = windows.CertEnumCertificatesInStore(store, certificate); err != nil {
				return
			}
			if !yield(certificate, nil) {
				_ = windows.CertFreeCertificateContext(certificate) // it cannot fail
				return
			}
		}
	}
}

var personalStore = windows.StringToUTF16("MY")

func thumbprintOf(certificate *windows.CertContext) string {
	return fmt.Sprintf("%X", sha1.Sum(unsafe.Slice(certificate.EncodedCert, certificate.Length)))
}

func withCertificate(thumbprint string, use func(*windows.CertContext) error) error {
	for certificate, err := range certificates() {
		if errors.Is(err, windows.ERROR_FILE_NOT_FOUND) {
			break
		}
		if err != nil {
			return failure.New(failure.CertificateMissing, cms.AdviceCertificate, "cannot look for certificate %s in %s: %v", thumbprint, storeName, err)
		}
		if thumbprintOf(certificate) == thumbprint {
			return use(certificate)
		}
	}
	return failure.New(failure.CertificateMissing, cms.AdviceCertificate,
		"certificate %s, which opens the protected settings, is not in %s", thumbprint, storeName)
}

// withPrivateKey asks CAPI and CNG for a certificate's key, in the order that the flag gives.
func withPrivateKey(certificate *windows.CertContext, order uint32, use func(decrypter) error) error {
	var (
		handle windows.Handle
		kind   uint32
		isOurs bool
	)
	err := windows.CryptAcquireCertificatePrivateKey(certificate, order|windows.CRYPT_ACQUIRE_SILENT_FLAG, nil, &handle, &kind, &isOurs)
	if err != nil {
		return failure.New(failure.CertificateMissing, cms.AdviceCertificate,
			"cannot open the key of certificate %s in %s: %v", thumbprintOf(certificate), storeName, err)
	}
	var key decrypter = capiKey(handle)
	if kind == windows.CERT_NCRYPT_KEY_SPEC {
		key = cngKey(handle)
	}
	if isOurs {
		defer key.release()
	}
	return use(key)
}
