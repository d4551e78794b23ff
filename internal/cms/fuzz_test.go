package cms_test

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rsa"
	"encoding/asn1"
	"math/big"
	"slices"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/growth"
	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/internal/cms"
)

// fixedKey is the product of the first two primes past 1.5 and 1.75 times 2^511. A new key for each run would give other seeds.
func fixedKey() *rsa.PrivateKey {
	one, totient := big.NewInt(1), big.NewInt(1)
	key := &rsa.PrivateKey{PublicKey: rsa.PublicKey{N: big.NewInt(1), E: 65537}}
	for _, start := range []int64{6, 7} {
		prime := new(big.Int).Lsh(big.NewInt(start), 509)
		for !prime.ProbablyPrime(0) {
			prime.Add(prime, one)
		}
		key.Primes = append(key.Primes, prime)
		key.N.Mul(key.N, prime)
		totient.Mul(totient, new(big.Int).Sub(prime, one))
	}
	key.D = new(big.Int).ModInverse(big.NewInt(65537), totient)
	key.Precompute()
	return key
}

// fixedEnvelope holds one block, in DER or in BER with indefinite lengths.
func fixedEnvelope(key *rsa.PrivateKey, content string, indefinite bool) []byte {
	der := func(value any) []byte {
		encoded, _ := asn1.Marshal(value)
		return encoded
	}
	nest := func(identifier byte, parts ...[]byte) []byte {
		if indefinite {
			return slices.Concat([]byte{identifier, 0x80}, slices.Concat(parts...), []byte{0, 0})
		}
		return append([]byte{identifier}, der(slices.Concat(parts...))[1:]...)
	}
	const sequence, set, first = 0x30, 0x31, 0xa0
	secret := bytes.Repeat([]byte{7}, aes.BlockSize) // both the key and the IV
	padded := slices.Concat([]byte{0, 2}, bytes.Repeat([]byte{1}, key.Size()-3-len(secret)), []byte{0}, secret)
	wrapped := new(big.Int).Exp(new(big.Int).SetBytes(padded), big.NewInt(int64(key.E)), key.N).FillBytes(padded)
	sealed := append([]byte(content), bytes.Repeat([]byte{byte(aes.BlockSize - len(content))}, aes.BlockSize-len(content))...)
	block, _ := aes.NewCipher(secret)
	cipher.NewCBCEncrypter(block, secret).CryptBlocks(sealed, sealed)
	return nest(sequence, der(asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 3}), nest(first, nest(sequence, der(2),
		nest(set, nest(sequence, der(2), der([]byte("id")), nest(sequence, der(asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 1})), der(wrapped))),
		nest(sequence, der(asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 1}),
			nest(sequence, der(asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 1, 2}), der(secret)), nest(first, der(sealed[:5]), der(sealed[5:]))))))
}

// FuzzDecrypt wants content or an error and never both, no content in an error, and no memory for a length that is only claimed.
func FuzzDecrypt(f *testing.F) {
	const content = "CANARY"
	key := fixedKey()
	seeds := [][]byte{fixedEnvelope(key, content, false), fixedEnvelope(key, content, true)}
	for _, seed := range seeds {
		if got, err := cms.Decrypt(seed, key); err != nil || string(got) != content {
			f.Fatalf("a seed gives %q, %v", got, err)
		}
	}
	mutate.Add(f, 400, append(seeds, []byte("\x30\x84\x7f\xff\xff\xff\x04\x84\x7f\xff\xff\xf0"))...)
	f.Fuzz(func(t *testing.T, envelope []byte) {
		var got []byte
		var err error
		if used := growth.Allocated(func() { got, err = cms.Decrypt(envelope, key) }); used > 4<<20+4000*uint64(len(envelope)) {
			t.Errorf("%d bytes took %d", len(envelope), used)
		}
		if (err == nil) == (got == nil) || len(got) > len(envelope) || err != nil && bytes.Contains([]byte(err.Error()), []byte(content)) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
