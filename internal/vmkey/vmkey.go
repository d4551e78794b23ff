// Package vmkey is the random key that each VM has for its stored hashes.
package vmkey

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
)

// Key is this VM's random key. It makes stored hashes useless anywhere else, and opens nothing by itself.
type Key []byte

// Size is the length of a key, and SumLength that of a hash as text.
const (
	Size      = 32
	SumLength = 32
)

// New returns a fresh key.
func New() Key {
	key := make(Key, Size)
	rand.Read(key)
	return key
}

// Sum returns a keyed hash of the values, which keeps their boundaries.
func (k Key) Sum(values ...string) string { return hex.EncodeToString(k.mac(values...)[:SumLength/2]) }

func (k Key) mac(values ...string) []byte {
	mac := hmac.New(sha256.New, k)
	for _, value := range values {
		mac.Write(binary.BigEndian.AppendUint64(nil, uint64(len(value))))
		mac.Write([]byte(value))
	}
	return mac.Sum(nil)
}

// Encrypt hides data so that only someone who has both this key and the passphrase can read it.
func (k Key) Encrypt(passphrase string, data []byte) []byte {
	return k.cipher(passphrase).Seal(nil, nil, data, nil)
}

// Decrypt undoes Encrypt.
func (k Key) Decrypt(passphrase string, encrypted []byte) ([]byte, error) {
	return k.cipher(passphrase).Open(nil, nil, encrypted, nil)
}

func (k Key) cipher(passphrase string) cipher.AEAD {
	// Neither call can fail with a key of 32 bytes.
	block, _ := aes.NewCipher(k.mac("seal", passphrase))
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
