//go:build windows

package windows

import (
	"crypto"
	"crypto/rsa"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/windows"
)

// decrypter is an open RSA key of one of Windows' two interfaces, the older CAPI and the newer CNG.
type decrypter interface {
	// decrypt takes a block of the key's size. Without oaep, its padding is PKCS #1 v1.5.
	decrypt(block []byte, oaep *rsa.OAEPOptions) ([]byte, error)
	release()
}

var (
	capi = windows.NewLazySystemDLL("advapi32.dll")
	cng  = windows.NewLazySystemDLL("ncrypt.dll")

	cryptGetUserKey  = capi.NewProc("CryptGetUserKey")
	cryptDecrypt     = capi.NewProc("CryptDecrypt")
	cryptDestroyKey  = capi.NewProc("CryptDestroyKey")
	ncryptDecrypt    = cng.NewProc("NCryptDecrypt")
	ncryptFreeObject = cng.NewProc("NCryptFreeObject")
)

// From wincrypt.h and ncrypt.h.
const (
	cryptOAEP      = 0x40
	ncryptPadPKCS1 = 0x2
	ncryptPadOAEP  = 0x4
	ncryptSilent   = 0x40
)

var errPadding = errors.New("the key's provider does not have that kind of OAEP")

// hasOneHash reports whether OAEP takes the same hash for its label and its mask. Windows knows no other kind.
func hasOneHash(oaep *rsa.OAEPOptions) bool { return oaep.MGFHash == 0 || oaep.MGFHash == oaep.Hash }

func capiCanUndo(oaep *rsa.OAEPOptions) bool {
	return oaep == nil || oaep.Hash == crypto.SHA1 && hasOneHash(oaep) && len(oaep.Label) == 0
}

// capiKey is the provider's context for a key's container.
type capiKey windows.Handle

func (k capiKey) release() { _ = windows.CryptReleaseContext(windows.Handle(k), 0) } // the work is done

func (k capiKey) decrypt(block []byte, oaep *rsa.OAEPOptions) ([]byte, error) {
	if !capiCanUndo(oaep) {
		return nil, errPadding
	}
	var key, flags uintptr
	if oaep != nil {
		flags = cryptOAEP
	}
	// A container's other key can only sign.
	if ok, _, err := cryptGetUserKey.Call(uintptr(k), windows.AT_KEYEXCHANGE, uintptr(unsafe.Pointer(&key))); int32(ok) == 0 {
		return nil, fmt.Errorf("CryptGetUserKey: %w", err)
	}
	defer func() { _, _, _ = cryptDestroyKey.Call(key) }() // this ends the handle, not the key

	// CAPI takes the least significant byte first, and decrypts in place.
	data, size := slices.Clone(block), uint32(len(block))
	slices.Reverse(data)
	const isLastBlock = 1
	if ok, _, err := cryptDecrypt.Call(key, 0, isLastBlock, flags, uintptr(unsafe.Pointer(&data[0])), uintptr(unsafe.Pointer(&size))); int32(ok) == 0 {
		return nil, fmt.Errorf("CryptDecrypt: %w", err)
	}
	return data[:size], nil
}

// cngKey is a key storage provider's handle.
type cngKey windows.Handle

func (k cngKey) release() { _, _, _ = ncryptFreeObject.Call(uintptr(k)) } // the work is done

func (k cngKey) decrypt(block []byte, oaep *rsa.OAEPOptions) ([]byte, error) {
	padding, flags, err := cngPadding(oaep)
	if err != nil {
		return nil, err
	}
	plain, size := make([]byte, len(block)), uint32(0)
	result, _, _ := ncryptDecrypt.Call(uintptr(k), uintptr(unsafe.Pointer(&block[0])), uintptr(len(block)), uintptr(unsafe.Pointer(padding)),
		uintptr(unsafe.Pointer(&plain[0])), uintptr(len(plain)), uintptr(unsafe.Pointer(&size)), flags|ncryptSilent)
	if code := uint32(result); code != 0 {
		return nil, fmt.Errorf("NCryptDecrypt: %w", windows.Errno(code))
	}
	return plain[:size], nil
}

// oaepPadding is BCRYPT_OAEP_PADDING_INFO.
type oaepPadding struct {
	hash      *uint16
	label     *byte
	labelSize uint32
}

var cngHashes = map[crypto.Hash]string{crypto.SHA1: "SHA1", crypto.SHA256: "SHA256", crypto.SHA384: "SHA384", crypto.SHA512: "SHA512"}

func cngPadding(oaep *rsa.OAEPOptions) (padding *oaepPadding, flags uintptr, err error) {
	if oaep == nil {
		return nil, ncryptPadPKCS1, nil
	}
	hash, known := cngHashes[oaep.Hash]
	if !known || !hasOneHash(oaep) {
		return nil, 0, errPadding
	}
	padding = &oaepPadding{hash: windows.StringToUTF16Ptr(hash), labelSize: uint32(len(oaep.Label))}
	if len(oaep.Label) > 0 {
		padding.label = &oaep.Label[0]
	}
	return padding, ncryptPadOAEP, nil
}
