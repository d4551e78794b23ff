// Package cms decrypts CMS EnvelopedData (RFC 5652), in which Azure delivers protected settings.
//
// It reads what `openssl cms` writes for an RSA recipient: DER or BER, PKCS #1 v1.5 or OAEP,
// and 3DES or AES in CBC mode.
package cms

import (
	"bytes"
	"crypto"
	"crypto/aes"
	"crypto/cipher"
	"crypto/des"
	"crypto/rand"
	"errors"
	"fmt"

	ber "github.com/go-asn1-ber/asn1-ber"
)

var (
	errMalformed = errors.New("it is not a CMS envelope")
	// One error for a wrong key and for bad padding, so that the answer tells a forger nothing more.
	errWrongKey = errors.New("it was encrypted for another key, or is damaged")
)

const oidEnvelopedData = "1.2.840.113549.1.7.3"

var ciphers = map[string]struct {
	keySize  int
	newBlock func(key []byte) (cipher.Block, error)
}{
	"1.2.840.113549.3.7":      {24, des.NewTripleDESCipher},
	"2.16.840.1.101.3.4.1.2":  {16, aes.NewCipher},
	"2.16.840.1.101.3.4.1.22": {24, aes.NewCipher},
	"2.16.840.1.101.3.4.1.42": {32, aes.NewCipher},
}

// Decrypt returns the content of an envelope. It tries the key on every recipient, so it needs no
// certificate and does not care whether recipients are named by issuer or by key id.
func Decrypt(envelope []byte, key crypto.Decrypter) ([]byte, error) {
	packet, err := ber.DecodePacketErr(envelope)
	if err != nil {
		return nil, errMalformed
	}
	info := element{packet}
	if info.child(0).oid() != oidEnvelopedData {
		return nil, errMalformed
	}
	enveloped, next := info.child(1).child(0), 1 // after the version
	if enveloped.child(next).is(ber.ClassContext, 0) {
		next++ // originatorInfo
	}
	recipients, encrypted := enveloped.child(next), enveloped.child(next+1)
	algorithm, iv, content := encrypted.child(1).child(0).oid(), encrypted.child(1).child(1), encrypted.child(2)
	if !recipients.is(ber.ClassUniversal, ber.TagSet) || algorithm == "" || !content.is(ber.ClassContext, 0) {
		return nil, errMalformed
	}
	suite, ok := ciphers[algorithm]
	if !ok {
		return nil, fmt.Errorf("its cipher, %s, is not 3DES or AES in CBC mode", algorithm)
	}

	why := errors.New("it has no recipient with an RSA key")
	for _, recipient := range recipients.children() {
		if !recipient.is(ber.ClassUniversal, ber.TagSequence) {
			continue // key agreement, a password or a shared key
		}
		options, err := keyTransport(recipient.child(2))
		if err != nil {
			why = err
			continue
		}
		why = errWrongKey
		contentKey, err := key.Decrypt(rand.Reader, recipient.child(3).octets(), options)
		if err != nil || len(contentKey) != suite.keySize {
			continue
		}
		block, err := suite.newBlock(contentKey)
		if err != nil {
			return nil, err
		}
		return decryptCBC(block, iv.octets(), content.octets())
	}
	return nil, why
}

func decryptCBC(block cipher.Block, iv, content []byte) ([]byte, error) {
	size := block.BlockSize()
	if len(iv) != size || len(content) == 0 || len(content)%size != 0 {
		return nil, errMalformed
	}
	plain := make([]byte, len(content))
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(plain, content)
	padding := int(plain[len(plain)-1])
	if padding == 0 || padding > size || !bytes.HasSuffix(plain, bytes.Repeat([]byte{byte(padding)}, padding)) {
		return nil, errWrongKey
	}
	return plain[:len(plain)-padding], nil
}
