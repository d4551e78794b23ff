//go:build windows

package windows

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/afterboot/afterboot/integration-test/bed/wine/guest/certstore"
	"github.com/afterboot/afterboot/internal/cms"
	"github.com/afterboot/afterboot/internal/failure"
)

var testKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

// storeCertificate puts one into the machine's store until the test ends, and returns its thumbprint.
func storeCertificate(t *testing.T, subject string, year int, key crypto.Signer, withKey bool) string {
	t.Helper()
	if windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version").Find() != nil {
		t.Skip("this changes the machine's certificates, so it runs only under Wine")
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: subject}, NotBefore: time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)}
	template.NotAfter = template.NotBefore.AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err == nil && withKey {
		var pfx []byte
		pfx, err = pkcs12.LegacyDES.Encode(key, &x509.Certificate{Raw: der}, nil, "")
		err = errors.Join(err, certstore.Import(pfx))
	} else if err == nil {
		err = certstore.ImportWithoutKey(der)
	}
	if err != nil {
		t.Fatal(err)
	}
	thumbprint := fmt.Sprintf("%X", sha1.Sum(der))
	t.Cleanup(func() {
		if err := certstore.Remove(thumbprint); err != nil {
			t.Error(err)
		}
	})
	return thumbprint
}

const contentKey = "0123456789abcdefghijklmnopqrstuv"

func encryptToTestKey(t *testing.T, oaep *rsa.OAEPOptions) []byte {
	t.Helper()
	block, err := rsa.EncryptPKCS1v15(rand.Reader, &testKey().PublicKey, []byte(contentKey)) //nolint:staticcheck // Azure's envelopes have it
	if oaep != nil {
		block, err = rsa.EncryptOAEPWithOptions(rand.Reader, &testKey().PublicKey, []byte(contentKey), oaep)
	}
	if err != nil {
		t.Fatal(err)
	}
	return block
}

func TestAKeyInTheStoreUndoesBothPaddingsAndRefusesWhatIsDamaged(t *testing.T) {
	key, err := New(nil).Key("", storeCertificate(t, "contoso", 2020, testKey(), true))
	if err != nil || !testKey().PublicKey.Equal(key.Public()) {
		t.Fatalf("the public key differs, or: %v", err)
	}
	for _, oaep := range []*rsa.OAEPOptions{nil, {Hash: crypto.SHA1, MGFHash: crypto.SHA1}} {
		block := encryptToTestKey(t, oaep)
		for range 2 { // the block must stay as it is
			if got, err := key.Decrypt(nil, block, oaep); string(got) != contentKey {
				t.Errorf("with %v: got %q and %v", oaep, got, err)
			}
		}
		block[100]++
		for _, damaged := range [][]byte{block, block[1:], nil} {
			if got, err := key.Decrypt(nil, damaged, oaep); err == nil {
				t.Errorf("with %v: a damaged block gave %q", oaep, got)
			}
		}
	}
	// Wine gives no key to CNG, which alone has this.
	oaep := &rsa.OAEPOptions{Hash: crypto.SHA256}
	if _, err := key.Decrypt(nil, encryptToTestKey(t, oaep), oaep); !errors.Is(err, errPadding) {
		t.Errorf("with SHA-256: got %v", err)
	}
}

func TestAMissingCertificateOrKeyIsAwaitedAndAnotherKindOfKeyIsNot(t *testing.T) {
	_, otherKind, _ := ed25519.GenerateKey(nil)
	for thumbprint, want := range map[string]failure.Code{
		storeCertificate(t, "no key", 2020, testKey(), false):  failure.CertificateMissing,
		storeCertificate(t, "not RSA", 2020, otherKind, false): failure.DecryptionFailed,
		strings.Repeat("A", 40):                                failure.CertificateMissing,
		"ABC":                                                  failure.CertificateMissing,
	} {
		if _, err := New(nil).Key("", thumbprint); err == nil || failure.From(err).Code != want || !strings.Contains(err.Error(), thumbprint) {
			t.Errorf("want %v for %s, got %v", want, thumbprint, err)
		}
	}
}

func TestOnlyAzuresCertificatesAreTheAgentsAndTheNewestComesFirst(t *testing.T) {
	storeCertificate(t, "contoso", 2030, testKey(), false)
	second := storeCertificate(t, cms.PlatformSubject, 2021, testKey(), false)
	first := storeCertificate(t, cms.PlatformSubject, 2022, testKey(), false)
	third := storeCertificate(t, cms.PlatformSubject, 2020, testKey(), false)
	if _, got := New(nil).AgentCertificates(); !slices.Equal(got, []string{first, second, third}) {
		t.Errorf("got %q, want %q", got, []string{first, second, third})
	}
}

// Wine's NCryptDecrypt does nothing. Its BCryptDecrypt takes the same padding, flags and order of bytes, but has no OAEP here.
func TestThePaddingForCNGIsOneThatBCryptTakes(t *testing.T) {
	bcrypt := windows.NewLazySystemDLL("bcrypt.dll")
	var algorithm, key uintptr
	blob := privateBlob(testKey())
	opened, _, _ := bcrypt.NewProc("BCryptOpenAlgorithmProvider").Call(uintptr(unsafe.Pointer(&algorithm)), uintptr(unsafe.Pointer(windows.StringToUTF16Ptr("RSA"))), 0, 0)
	imported, _, _ := bcrypt.NewProc("BCryptImportKeyPair").Call(algorithm, 0, uintptr(unsafe.Pointer(windows.StringToUTF16Ptr("RSAPRIVATEBLOB"))),
		uintptr(unsafe.Pointer(&key)), uintptr(unsafe.Pointer(&blob[0])), uintptr(len(blob)), 0)
	if uint32(opened|imported) != 0 {
		t.Fatalf("cannot import the key: %#x, %#x", opened, imported)
	}
	block, plain, size := encryptToTestKey(t, nil), make([]byte, 256), uint32(0)
	padding, flags, err := cngPadding(nil)
	result, _, _ := bcrypt.NewProc("BCryptDecrypt").Call(key, uintptr(unsafe.Pointer(&block[0])), uintptr(len(block)), uintptr(unsafe.Pointer(padding)), 0, 0,
		uintptr(unsafe.Pointer(&plain[0])), uintptr(len(plain)), uintptr(unsafe.Pointer(&size)), flags)
	if got := string(plain[:size]); got != contentKey {
		t.Errorf("got %q, %v and %#x", got, err, result)
	}
}

// privateBlob is a BCRYPT_RSAKEY_BLOB and its numbers.
func privateBlob(key *rsa.PrivateKey) []byte {
	blob := binary.LittleEndian.AppendUint32([]byte("RSA2"), uint32(key.N.BitLen()))
	numbers := [][]byte{big.NewInt(int64(key.E)).Bytes(), key.N.Bytes(), key.Primes[0].Bytes(), key.Primes[1].Bytes()}
	for _, number := range numbers {
		blob = binary.LittleEndian.AppendUint32(blob, uint32(len(number)))
	}
	return append(blob, slices.Concat(numbers...)...)
}

func TestCNGIsToldTheHashAndLabelOfOAEP(t *testing.T) {
	padding, flags, err := cngPadding(&rsa.OAEPOptions{Hash: crypto.SHA256, Label: []byte("label")})
	if err != nil || flags != ncryptPadOAEP || windows.UTF16PtrToString(padding.hash) != "SHA256" || string(unsafe.Slice(padding.label, padding.labelSize)) != "label" {
		t.Errorf("got %+v, %#x and %v", padding, flags, err)
	}
}

func TestCNGsRefusalIsAnError(t *testing.T) {
	if got, err := cngKey(0).decrypt(encryptToTestKey(t, nil), nil); err == nil || !strings.HasPrefix(err.Error(), "NCryptDecrypt: ") {
		t.Errorf("no key gave %q and %v", got, err)
	}
	for _, oaep := range []*rsa.OAEPOptions{{Hash: crypto.SHA224}, {Hash: crypto.SHA256, MGFHash: crypto.SHA1}} {
		if _, _, err := cngPadding(oaep); !errors.Is(err, errPadding) {
			t.Errorf("%v: got %v", oaep, err)
		}
	}
}
