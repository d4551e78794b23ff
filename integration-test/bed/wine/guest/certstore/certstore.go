//go:build windows

// Package certstore puts a test's certificates into LocalMachine\My, and takes them out again.
package certstore

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"
)

// Import adds the certificate of a PFX without a password. Its key, if it has one, cannot be exported.
func Import(pfx []byte) error {
	// Wine finds no key that was put into the machine's key set.
	imported, err := windows.PFXImportCertStore(&windows.CryptDataBlob{Size: uint32(len(pfx)), Data: &pfx[0]}, new(uint16), windows.CRYPT_USER_KEYSET)
	if err != nil {
		return fmt.Errorf("cannot read the PFX: %w", err)
	}
	certificate, err := windows.CertEnumCertificatesInStore(imported, nil)
	if err == nil {
		err = errors.Join(add(certificate), windows.CertFreeCertificateContext(certificate))
	}
	return errors.Join(err, windows.CertCloseStore(imported, 0))
}

// ImportWithoutKey adds a certificate in DER.
func ImportWithoutKey(der []byte) error {
	certificate, err := windows.CertCreateCertificateContext(windows.X509_ASN_ENCODING, &der[0], uint32(len(der)))
	if err != nil {
		return err
	}
	return errors.Join(add(certificate), windows.CertFreeCertificateContext(certificate))
}

// add closes the store afterwards, which is when Wine saves it.
func add(certificate *windows.CertContext) error {
	store, err := windows.CertOpenStore(windows.CERT_STORE_PROV_SYSTEM, 0, 0, windows.CERT_SYSTEM_STORE_LOCAL_MACHINE, uintptr(unsafe.Pointer(windows.StringToUTF16Ptr("MY"))))
	if err != nil {
		return err
	}
	err = windows.CertAddCertificateContextToStore(store, certificate, windows.CERT_STORE_ADD_REPLACE_EXISTING, nil)
	return errors.Join(err, windows.CertCloseStore(store, 0))
}

// Remove deletes a certificate where the store keeps it, since Wine does not save a deletion through the store.
func Remove(thumbprint string) error {
	return registry.DeleteKey(registry.LOCAL_MACHINE, `Software\Microsoft\SystemCertificates\MY\Certificates\`+thumbprint)
}
